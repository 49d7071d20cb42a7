"""The command, the route and `convert` over the same runs."""

import asyncio
import gzip
import json

import httpx
import psycopg
import pytest
from click.testing import CliRunner
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_traj import AsyncClient, Client, InvalidInputError, UnavailableError, jsontext
from otel_traj.otlp import read_json, read_protobuf_traces
from otel_traj.store.records.trajectories import Records
from otel_traj_collector import operations
from otel_traj_collector.cli import program
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.canned import canned_server, refusing_url
from support.stored_runs import rows
from support.terminal import terminal_output
from support.training import answered


def command(*arguments, exit_code=0, **options):
    done = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False, **options)
    assert done.exit_code == exit_code, done.stderr
    return done


def parsed(text):
    return [json.loads(line) for line in text.split(b"\n") if line]


@pytest.fixture
def client(database_url, no_model, monkeypatch):
    """A service with five runs, which are read in pages of two."""
    monkeypatch.setattr(operations, "PAGE_SIZE", 2)
    with (
        running(Settings(port=0, database_url=database_url, processing=False)) as service,
        Client(service.url) as client,
    ):
        monkeypatch.setenv("OTEL_TRAJ_URL", service.url)
        for number in range(4):
            run = answered(f"Answer\u2028{number}", group=f"g{number % 2}")
            client.reward(client.create("support", run.data)["id"], number / 4)
        client.create("other", {"note": "free-form"})
        yield client


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "runs.jsonl"
    path.write_bytes(b"".join(jsontext.dumps(answered(group=f"g{n}")) + b"\n" for n in range(8)))
    return path


def test_a_run_whose_start_moves_during_an_export_is_written_once(client, database_url, monkeypatch):
    newest, moved = Records.newest_rows, []

    def then_move(self, *arguments, **options):
        page = newest(self, *arguments, **options)
        if not options.get("after"):
            moved.append(page[0][0])
            update = "UPDATE otel_traj.trajectories SET created_at = created_at - interval '9 years' WHERE id = %s"
            with psycopg.connect(database_url) as connection:
                connection.execute(update, moved[-1:])
        return page

    monkeypatch.setattr(Records, "newest_rows", then_move)
    for lines in (list(client.export("trajectory")), parsed(command("export").stdout_bytes)):
        assert len(lines) == len({line["id"] for line in lines}) == 5
    assert len(moved) == 2


def test_every_way_to_export_gives_the_same_lines(client, tmp_path):
    backup = tmp_path / "backup.jsonl.gz"
    command("export", "-o", backup)
    assert parsed(gzip.decompress(backup.read_bytes())) == client.list()
    for to, count in [("chat", 4), ("trl-sft", 4), ("trl-kto", 4), ("trl-dpo", 2), ("art", 2)]:
        reports, done = [], command("export", "--to", to)
        lines = list(client.export(to, on_report=reports.append))
        assert lines == parsed(done.stdout_bytes) == parsed(command("convert", backup, "--to", to).stdout_bytes)
        assert len(lines) == reports[0]["lines"] == count
        assert done.stderr.splitlines()[:2] == [
            f"Exported 4 of 5 runs as {count} lines of {to}. Left out 1:",
            "        1  its data is free-form, not turns",
        ]

    async def read():
        async with AsyncClient(client.url) as awaited:
            return [line async for line in awaited.export("art", group="g1")]

    assert asyncio.run(read()) == parsed(command("export", "--to", "art", "--group", "g1").stdout_bytes) == lines[:1]
    sides = [list(client.export("art", validation_share=0.5, split=split)) for split in ("train", "validation")]
    assert sides[0] + sides[1] in (lines, lines[::-1])
    for wrong in ({"to": "csv"}, {"reward_from": "luck"}, {"split": "train"}, {"threshold": "nan"}):
        with pytest.raises(InvalidInputError):
            list(client.export(**wrong))
    screen = terminal_output("export", "--dry-run", "--agent", "support")
    assert "4/4" in screen
    assert "Would export 4 of 4 runs" in screen


def test_no_run_is_skipped_when_the_last_one_read_moves(client, database, monkeypatch):
    newest, everything = Records.newest_rows, [record["id"] for record in client.list()]

    def place_second_at(time):
        rows(database, f"UPDATE otel_traj.trajectories SET created_at = '{time}' WHERE id = '{everything[1]}'")

    def with_late_spans(self, filters, **options):
        if options.get("after"):
            place_second_at("2020-01-01")
        return newest(self, filters, **options)

    began = client.get(everything[1])["created_at"]
    monkeypatch.setattr(Records, "newest_rows", with_late_spans)
    for read in (client.export, lambda: parsed(command("export").stdout_bytes)):
        place_second_at(began)
        assert {record["id"] for record in read()} == set(everything)


def test_an_outage_midway_is_told_and_leaves_no_half_file(client, monkeypatch, tmp_path):
    newest = Records.newest_rows

    def first_page_only(self, filters, *, after=None, **options):
        if after:
            raise UnavailableError("The database went away.")
        return newest(self, filters, **options)

    monkeypatch.setattr(Records, "newest_rows", first_page_only)
    *lines, last = parsed(httpx.get(f"{client.url}/v1/trajectories/export", trust_env=False).content)
    assert (len(lines), last) == (2, {"export": {"complete": False, "error": "The database went away."}})
    with pytest.raises(UnavailableError, match=r"cut off.*went away"):
        list(client.export())
    (folder := tmp_path / "out").mkdir()
    (folder / "runs.jsonl").write_text("yesterday's")
    assert "went away" in command("export", "-o", folder / "runs.jsonl", exit_code=1).stderr
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"runs.jsonl": "yesterday's"}


@pytest.mark.parametrize("body", [b"", b'{"messages": []}\n', b'{"messages": []}\n{"export": {"complete": tr'])
def test_a_stream_without_its_last_line_is_cut_off(body):
    with canned_server(200, body) as server, Client(server.url) as client, pytest.raises(UnavailableError, match="cut"):
        list(client.export("chat"))


def test_an_interrupted_export_leaves_nothing(tmp_path, monkeypatch):
    def interrupted(*_, **__):
        yield json.loads(jsontext.dumps(answered()))
        raise KeyboardInterrupt

    monkeypatch.setattr(Client, "export", interrupted)
    with refusing_url() as url:
        command("export", "--url", url, "-o", tmp_path / "runs.jsonl", exit_code=130)
    assert list(tmp_path.iterdir()) == []


def test_a_split_makes_two_files_and_a_dry_run_none(saved):
    train, validation = saved.with_name("train"), saved.with_name("validation")
    arguments = ["convert", saved, "--to", "chat", "-o", train, "--validation-share", 0.5]
    command(*arguments, exit_code=2)
    command(*arguments, "--validation-output", train, exit_code=2)
    assert "Cannot write" in command(*arguments, "--validation-output", validation / "x", exit_code=1).stderr
    command("convert", saved.with_name("mistyped"), "-o", train, exit_code=1)
    assert command(*arguments, "--dry-run").stderr.startswith("Would export 8 of 8 runs")
    assert list(saved.parent.iterdir()) == [saved]
    command(*arguments, "--validation-output", validation)
    assert 0 < len(parsed(validation.read_bytes())) == 8 - len(parsed(train.read_bytes())) < 8


def test_spans_go_to_an_endpoint_without_our_key(saved, otlp_sink):
    lines = parsed(command("convert", saved, "--to", "otlp").stdout_bytes)
    scopes = [scope for line in lines for resource in line["resourceSpans"] for scope in resource["scopeSpans"]]
    ids = [(span["spanId"], span["kind"]) for scope in scopes for span in scope["spans"]]
    sending = ["convert", saved, "--to", "otlp", "--endpoint"]
    assert command(*sending, otlp_sink.url).stdout == ""
    assert [(span.span_id.hex(), span.kind) for span in otlp_sink.spans] == ids
    written = [span for line in lines for span in read_json(json.dumps(line).encode(), "traces").spans]
    assert [span for request in otlp_sink.requests for span in read_protobuf_traces(request.body).spans] == written
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "Too old."})
    with canned_server(200, partial.SerializeToString(), {"Content-Type": "application/x-protobuf"}) as server:
        env = {"OTEL_TRAJ_API_KEY": "ours"}
        done = command(*sending, f"{server.url}/otel/v1/traces", "--header", "X-Team=a=b", env=env, exit_code=1)
    [(path, headers)] = server.requests
    assert (path, headers["X-Team"], headers["Authorization"]) == ("/otel/v1/traces", "a=b", None)
    assert "rejected 2 spans, and kept the rest. Too old." in done.stderr
    with refusing_url() as url:
        assert "Check --endpoint" in command(*sending, url, exit_code=1).stderr
