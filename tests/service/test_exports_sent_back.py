"""A run that is exported as OTLP and sent back counts once."""

import pytest

from otel_traj import Client, jsontext
from otel_traj.formats.exporters import otlp as otlp_export
from support.cli_in_process import otel_traj
from support.interchange import imported, recorded, trajectory_of
from support.spans import SECOND, Tracing, assistant, otlp, user
from support.tables import tables_holding


@pytest.fixture(params=["a run id", "an agent's span", "a bare loop"])
def original(request, tmp_path):
    tracing = Tracing()
    if request.param == "a bare loop":
        tracing.tool_loop()
    else:
        with tracing.agent(**({"otel_traj.run.id": "run-7"} if request.param == "a run id" else {})):
            tracing.tool_loop()
    (tmp_path / "original.pb").write_bytes(otlp(tracing.spans))
    return tmp_path / "original.pb"


@pytest.fixture
def client(plain_service):
    with Client(plain_service.url) as client:
        yield client


@pytest.fixture
def send(plain_service, client):
    def send(*paths):
        if paths:
            otel_traj("import", *paths, "--url", plain_service.url)
        assert plain_service.drain()
        return list(client.list())

    return send


def saved(path, requests):
    path.write_bytes(b"\n".join(map(jsontext.dumps, requests)))
    return path


def test_the_service_that_holds_the_run_is_not_changed(client, send, original, tmp_path, plain_service):
    before = send(original)
    export = saved(tmp_path / "export.json", client.export("otlp"))
    assert send(export) == before
    client.delete(before[0]["id"])
    assert send(export) == []
    assert not tables_holding(plain_service.backend.database, "Where is order 7?")


def test_a_posted_run_is_not_added_again(client, send, tmp_path):
    client.create("support", next(iter(recorded().values())).data)
    before = send()
    assert send(saved(tmp_path / "export.json", client.export("otlp"))) == before


def test_the_original_takes_the_place_of_an_export_that_came_first(send, original, tmp_path):
    [run], _ = imported(original)
    export = saved(tmp_path / "export.json", [otlp_export.write(run)])
    assert [record["id"] for record in send(export)] == [run.id]
    assert [record["data"] for record in send(original)] == [jsontext.loads(jsontext.dumps(run.data))]


def test_convert_counts_a_run_and_its_export_once(original, tmp_path):
    [run], _ = imported(original)
    assert imported(original, saved(tmp_path / "export.json", [otlp_export.write(run)]))[0] == [run]


@pytest.mark.parametrize("later_calls", [1, 3])
def test_a_run_that_goes_on_after_its_export_loses_no_call(send, tmp_path, later_calls):
    tracing = Tracing()
    tracing.tool_loop(**{"otel_traj.run.id": "run-7"})
    export = saved(tmp_path / "export.json", [otlp_export.write(trajectory_of(tracing))])
    tracing.now += 60 * SECOND
    for number in range(later_calls):
        tracing.chat([user(f"And order {number}?")], assistant("Lost."), **{"otel_traj.run.id": "run-7"})
    (tmp_path / "later.pb").write_bytes(otlp(tracing.spans[2:]))
    send(export)
    [record] = send(tmp_path / "later.pb")
    assert len(record["data"]["turns"]) == 2 + later_calls
