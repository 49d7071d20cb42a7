"""Letta Code's store and its stream tell of the same turns."""

from contextlib import closing

import pytest

from otel_traj import Client
from otel_traj.client.batches import send_batch
from otel_traj.client.sender import Sender
from otel_traj.dialects import names
from otel_traj.document import trajectory_id
from otel_traj.formats.importers.registry import read_paths
from support.cli_in_process import otel_traj
from support.letta_code import RECORDINGS, converted, lines, recorded, said
from support.waiting import wait_for

STREAMS = {"tool_call": "stream_json", "two_turns": "stream_json", "app_server": "websocket_observer"}
STORE, STREAM = recorded("tool_call/messages.jsonl"), recorded("tool_call/stream_json.jsonl")


@pytest.fixture
def files(tmp_path):
    def write(*contents):
        for number, rows in enumerate(contents):
            (tmp_path / f"{number}.jsonl").write_text(lines(rows))
        return [tmp_path / f"{number}.jsonl" for number in range(len(contents))]

    return write


def outline(document):
    metadata = document["data"]["metadata"]
    return document["id"], document["task"], said(document), metadata["total_tokens"], metadata["status"]


@pytest.mark.parametrize("name", STREAMS)
def test_both_files_give_one_trajectory_for_each_turn(name):
    store, stream = RECORDINGS / name / "messages.jsonl", RECORDINGS / name / f"{STREAMS[name]}.jsonl"
    assert list(map(outline, converted(store, stream)[0])) == list(map(outline, converted(store)[0]))
    assert [each["id"] for each in converted(stream)[0]] == [each["id"] for each in converted(store)[0]]


def test_the_stream_adds_that_a_command_failed(files):
    [document], _ = converted(*files(STORE, [r | {"status": "error"} if "status" in r else r for r in STREAM]))
    assert document["task"]
    assert document["data"]["turns"][0]["messages"][-1]["is_error"]


def test_a_reply_without_text_is_known_by_its_tool_call(files):
    asking = STORE[2] | {"message": STORE[2]["message"] | {"content": STORE[2]["message"]["content"][1:]}}
    stream = [record for record in STREAM if record.get("id") != "ui-msg-2"]
    store, stream = files([*STORE[:2], asking, STORE[3]], stream)
    assert len(converted(store, stream)[0]) == 1


@pytest.mark.parametrize("contents", [(STORE[:3], STREAM), (STORE, STREAM[:3])])
def test_the_file_that_got_further_gives_the_replies(files, contents):
    [document], _ = converted(*files(*contents))
    assert said(document)[-1] == ("assistant", "It printed hello.")
    assert (len(document["data"]["turns"]), document["data"]["metadata"]["status"]) == (2, "completed")


@pytest.mark.parametrize("order", [1, -1])
def test_the_service_joins_files_that_are_imported_apart(plain_service, files, order):
    paths = files(STORE, STREAM)[::order]
    with Client(plain_service.url) as client:
        for count in (1, 2):
            otel_traj("import", str(paths[count - 1]), "--url", plain_service.url)
            expected = [document["data"] for document in converted(*paths[:count])[0]]
            wait_for(lambda expected=expected: [record["data"] for record in client.list()] == expected)


@pytest.mark.parametrize("rows", [STORE, STREAM], ids=["store", "stream"])
def test_a_turn_that_is_stored_under_the_id_of_its_file_stays_one_run(plain_service, files, rows):
    [path] = files(rows)
    [request] = read_paths([path])
    for span in request.batch.spans:
        span.attributes[names.RUN_ID] = f"letta-code-{span.trace_id}"
        span.attributes.pop(names.COPY_OF, None)
    with Client(plain_service.url) as client, closing(Sender.to_service(plain_service.url)) as sender:
        send_batch(sender, request.batch)
        [before] = wait_for(lambda: list(client.list()))
        otel_traj("import", str(path), "--url", plain_service.url)
        [expected], _ = converted(path)
        wait_for(lambda: [record["data"] for record in client.list()] == [expected["data"]])
        assert client.get(before["id"])["id"] == expected["id"]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_turn_from_a_backup_with_the_id_of_its_file_is_not_added_again(plain_service, files, is_deleted):
    [document], _ = converted(*files(STORE))
    run_id = f"letta-code-{document['data']['metadata']['trace_ids'][0]}"
    document |= {"id": trajectory_id(run_id), "data": document["data"] | {"run_id": run_id}}
    backup, store = files([document], STORE)
    with Client(plain_service.url) as client:
        otel_traj("import", str(backup), "--url", plain_service.url)
        if is_deleted:
            client.delete(document["id"])
        otel_traj("import", str(store), "--url", plain_service.url)
        assert plain_service.drain()
        assert [record["id"] for record in client.list()] == ([] if is_deleted else [document["id"]])
