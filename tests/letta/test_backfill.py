"""`otel-traj letta backfill` against the recorded server."""

import copy
import json
import subprocess
import sys
from collections import deque
from dataclasses import replace
from datetime import UTC, datetime

import httpx
import pytest

import otel_traj
from otel_traj import jsontext, pipeline
from otel_traj.letta import backfill as backfilling
from otel_traj.letta import rest
from otel_traj.otlp import read_protobuf_traces
from support import cli, cli_in_process
from support.letta_server import RECORDINGS, SCENARIOS, LettaServer, name_of, replay
from support.letta_truth import assert_matches, assert_run_matches, exchanges
from support.llm import Answer
from support.waiting import wait_for


@pytest.fixture(autouse=True)
def _own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("LETTA_API_KEY", raising=False)
    monkeypatch.setattr(rest, "_RETRY_PAUSES_S", (0,))


def backfill(server, sink, *options, exit_code=0):
    arguments = ["letta", "backfill", "--base-url", server.url, "--url", sink.url, *options]
    return cli_in_process.otel_traj(*arguments, exit_code=exit_code).output


def received(sink):
    found = pipeline.convert(read_protobuf_traces(request.body) for request in sink.requests)
    return jsontext.loads(jsontext.dumps(found))


def run_ids(sink):
    return sorted(document["data"]["run_id"] for document in received(sink))


def stored_ids(server):
    return sorted(entry["run"]["id"] for entry in server.runs)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_scenario_matches_the_truth(otlp_sink, scenario):
    with LettaServer(scenario) as server:
        backfill(server, otlp_sink)
    assert_matches(received(otlp_sink), scenario)


def test_small_pages_lose_nothing_and_a_repeat_sends_the_same_spans(otlp_sink, monkeypatch):
    with LettaServer(*SCENARIOS) as server:
        assert backfill(server, otlp_sink) == f"Sent {len(server.runs)} runs.\n"
        first = otlp_sink.spans
        assert backfill(server, otlp_sink) == "Sent 0 runs.\n"
        monkeypatch.setattr(rest, "PAGE_SIZE", 2)
        monkeypatch.setattr(rest, "MESSAGE_PAGE_SIZE", 2)
        backfill(server, otlp_sink, "--restart")
    assert otlp_sink.spans == first * 2
    assert len(received(otlp_sink)) == sum(len(exchanges(scenario)) for scenario in SCENARIOS)


def with_queries(server, change):
    """Makes the server read each query as `change` rewrites it."""
    answer = server.answer
    server.answer = lambda request: answer(replace(request, query=change(request.query)))


def swapped_cursors(query):
    return {{"before": "after", "after": "before"}.get(name, name): value for name, value in query.items()}


@pytest.mark.parametrize("cursors", [dict, swapped_cursors])
@pytest.mark.parametrize("whose_limit", ["ours", "the server's"])
def test_every_listing_is_read_whole_whichever_cursor_leads_onward(otlp_sink, monkeypatch, cursors, whose_limit):
    with LettaServer("compaction", "max_steps", "parallel_tools", "approval") as server:
        backfill(server, otlp_sink)
        whole = otlp_sink.spans
        if whose_limit == "ours":
            monkeypatch.setattr(rest, "PAGE_SIZE", 2)
            monkeypatch.setattr(rest, "MESSAGE_PAGE_SIZE", 2)
        with_queries(server, lambda query: cursors(query) | {"limit": "2"})
        backfill(server, otlp_sink, "--restart")
    assert otlp_sink.spans == whole * 2


def test_a_run_that_begins_during_the_listing_is_not_taken_for_the_next_page(otlp_sink, monkeypatch):
    monkeypatch.setattr(rest, "PAGE_SIZE", 2)
    with LettaServer("tool_call", "compaction") as server:
        newest, older = server.runs.pop(), stored_ids(server)

        def begin_a_run(query):
            if "before" in query and newest not in server.runs:
                server.runs.append(newest)
            return swapped_cursors(query)

        with_queries(server, begin_a_run)
        backfill(server, otlp_sink)
    assert run_ids(otlp_sink) == older


@pytest.mark.parametrize("listing", ["runs/", "steps", "messages"])
def test_a_listing_that_does_not_advance_fails_and_is_read_later(otlp_sink, monkeypatch, listing):
    monkeypatch.setattr(rest, "PAGE_SIZE", 2)
    with LettaServer("tool_call", "compaction") as server:
        first, path, rows = server.runs[0], "/v1/runs/", [entry["run"] for entry in server.runs[:-3:-1]]
        if listing != "runs/":
            path, rows = f"{path}{first['run']['id']}/{listing}", first[listing]
        server.overrides[path] = (200, rows)
        assert f"repeats a page of {path}" in backfill(server, otlp_sink, exit_code=1)
        server.overrides.clear()
        backfill(server, otlp_sink)
    assert run_ids(otlp_sink) == stored_ids(server)


@pytest.mark.parametrize("query", ["asc+after", "asc+before", "desc+after", "desc+before"])
def test_the_replaying_server_pages_runs_as_the_real_one_did(query):
    real = json.loads((RECORDINGS / "pagination.json").read_text())["GET /v1/runs/"]
    order, cursor = query.split("+")
    with LettaServer(*SCENARIOS) as server:
        server.runs = server.runs[: real["rows"]]
        ids = [entry["run"]["id"] for entry in server.runs]
        params = {"order": order, cursor: ids[real["cursor_row"]], "limit": 2}
        assert [ids.index(run["id"]) for run in httpx.get(f"{server.url}/v1/runs/", params=params).json()] == real[
            query
        ]


def test_a_step_has_the_servers_own_timing_and_the_agents_name(otlp_sink):
    with LettaServer("tool_call") as server:
        backfill(server, otlp_sink)
    chat, tool, *_ = otlp_sink.spans
    assert [span.end_time_unix_nano - span.start_time_unix_nano for span in (chat, tool)] == [115543030, 6195364264]
    [document] = received(otlp_sink)
    assert document["data"]["turns"][0]["agent"] == name_of(document["agent_id"])
    assert document["data"]["metadata"]["start_time"].startswith("2026-12-25T10:21:42.712")


def test_a_sleeptime_run_is_linked(otlp_sink):
    with LettaServer("sleeptime", "compaction") as server:
        backfill(server, otlp_sink)
    links = {each["data"]["run_id"]: each["data"]["metadata"]["attributes"] for each in received(otlp_sink)}
    parent, child = exchanges("sleeptime")
    started = {run_id: link["started_runs"] for run_id, link in links.items() if "started_runs" in link}
    assert started == {parent["run_id"]: [child["run_id"]]}


@pytest.mark.parametrize("by", ["id", "name"])
def test_only_one_agents_runs(otlp_sink, by):
    with LettaServer("tool_call", "compaction") as server:
        agent_id = server.runs[0]["run"]["agent_id"]
        backfill(server, otlp_sink, "--agent", agent_id if by == "id" else name_of(agent_id))
        assert "no agent named 'nobody'" in backfill(server, otlp_sink, "--agent", "nobody", exit_code=1)
    assert_matches(received(otlp_sink), "tool_call")


def test_an_earlier_since_brings_the_older_runs(otlp_sink):
    with LettaServer("tool_call", "compaction") as server:
        backfill(server, otlp_sink, "--since", "2026-12-25T10:25:00Z")
        assert_matches(received(otlp_sink), "compaction")
        backfill(server, otlp_sink)
    assert run_ids(otlp_sink) == stored_ids(server)


def test_a_run_that_was_unfinished_when_passed_is_sent_later(otlp_sink):
    with LettaServer("tool_call", "compaction") as server:
        server.runs[0]["run"]["status"] = "running"
        assert backfill(server, otlp_sink) == "Sent 3 runs. 1 not finished yet.\n"
        server.runs[0]["run"]["status"] = "completed"
        # The newest run, the obvious bookmark, has been deleted.
        expected = stored_ids(server)
        server.runs.pop()
        assert backfill(server, otlp_sink) == "Sent 1 run.\n"
    assert run_ids(otlp_sink) == expected


def test_a_cancelled_run_waits_for_the_step_that_goes_on(otlp_sink):
    with LettaServer("cancelled") as server:
        [entry] = server.runs
        entry["run"]["completed_at"] = datetime.now(UTC).isoformat()
        entry["steps"][-1]["status"] = "pending"
        assert "1 not finished" in backfill(server, otlp_sink)
        entry["steps"][-1]["status"] = "success"
        backfill(server, otlp_sink)
    assert_matches(received(otlp_sink), "cancelled")


def test_a_run_that_appears_behind_a_newer_one_is_not_missed(otlp_sink):
    with LettaServer("compaction") as server:
        late = server.runs.pop(1)
        backfill(server, otlp_sink)
        server.runs.insert(1, late)
        assert backfill(server, otlp_sink) == "Sent 1 run.\n"
    assert_matches(received(otlp_sink), "compaction")


@pytest.mark.parametrize(
    "answer", [(500, {}), (503, {}), (404, {}), (403, {}), (200, [b"[", None]), (200, {"not": "a list"})]
)
def test_a_run_that_cannot_be_read_loses_no_other_and_is_tried_again(otlp_sink, answer):
    with LettaServer("tool_call", "compaction") as server:
        broken = server.runs[0]["run"]["id"]
        server.overrides[f"/v1/runs/{broken}/messages"] = answer
        assert f"Skipped {broken}: " in backfill(server, otlp_sink, exit_code=1)
        assert_matches(received(otlp_sink), "compaction")
        server.overrides.clear()
        assert backfill(server, otlp_sink) == "Sent 1 run.\n"


def test_an_unknown_message_type_is_named_and_is_a_gap(otlp_sink):
    with LettaServer("tool_call") as server:
        server.runs[0]["messages"].insert(1, {"id": "message-1", "message_type": "dream_message"})
        assert "'dream_message'" in backfill(server, otlp_sink)
    [document] = received(otlp_sink)
    assert_matches([document], "tool_call")
    assert "unknown_message" in document["data"]["metadata"]["gaps"]


@pytest.mark.slow
@pytest.mark.parametrize("junk", [None, 7, "text", [], [None], {}, {"a": []}, "\ud800"], ids=ascii)
def test_a_run_with_junk_in_any_field_loses_no_other(otlp_sink, junk):
    with LettaServer("compaction", "parallel_tools") as server:
        sound, *others = server.runs
        for entry in others:
            entry["run"]["created_at"] = "2026-12-25T10:30:00Z"
        server.runs = others
        parts = [sound["run"], sound["steps"][0], sound["step_metrics"][0], *sound["messages"]]
        parts += [sound["messages"][1]["tool_calls"][0], sound["messages"][2]["tool_returns"][0]]
        for part in parts:
            for key, kept in list(part.items()):
                if key not in ("id", "agent_id", "created_at"):
                    part[key] = junk
                    damaged = copy.deepcopy(sound)
                    damaged["run"]["id"] = f"run-{len(server.runs)}"
                    server.runs.insert(0, damaged)
                    part[key] = kept
        backfill(server, otlp_sink)
    by_run = {document["data"]["run_id"]: document for document in received(otlp_sink)}
    assert_matches([by_run[run["run_id"]] for run in exchanges("compaction")], "compaction")


def test_progress_is_noted_only_for_what_the_service_took(otlp_sink, monkeypatch):
    monkeypatch.setattr(backfilling, "_RUNS_PER_BATCH", 1)
    monkeypatch.setattr("otel_traj_collector.cli.letta.RETRIES", 0)
    with LettaServer("compaction") as server, LettaServer() as service:
        service.replies["/v1/traces"] = answers = deque([(200, {}), (503, {})])
        assert "HTTP 503" in backfill(server, service, exit_code=1)
        answers += [(200, {})] * 3
        assert backfill(server, service) == "Sent 2 runs.\n"


def test_a_run_whose_spans_are_rejected_fails_and_is_tried_again(otlp_sink):
    rejecting = [b'{"partialSuccess": {"rejectedSpans": "2", "errorMessage": "The trace is full."}}']
    with LettaServer("tool_call", "parallel_tools") as server:
        otlp_sink.script(Answer(rejecting), Answer(rejecting))
        said = backfill(server, otlp_sink, exit_code=1)
        assert "rejected 2 of its spans. The trace is full." in said
        assert "Sent 1 run. 1 failed" in said
        otlp_sink.script(Answer(rejecting, 200, {"Otel-Traj-Late": "2"}))
        assert backfill(server, otlp_sink) == "Sent 1 run.\n"


def test_a_refused_key_and_a_missing_server_are_one_line(otlp_sink, monkeypatch):
    with LettaServer("tool_call", key="right") as server:
        assert backfill(server, otlp_sink, "--api-key", "wrong", exit_code=1) == (
            f"Error: {server.url} refused the key (HTTP 401). Set LETTA_API_KEY or --api-key.\n"
        )
        monkeypatch.setenv("LETTA_API_KEY", "right")
        assert backfill(server, otlp_sink) == "Sent 1 run.\n"
        server.overrides["/v1/runs/"] = (404, {})
        assert "otel-traj letta watch" in backfill(server, otlp_sink, exit_code=1)
    [line] = backfill(server, otlp_sink, exit_code=1).splitlines()
    assert line.startswith(f"Error: Nobody answers at {server.url}")


def test_a_file_that_is_not_ours_is_not_overwritten(otlp_sink, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with LettaServer("tool_call") as server:
        assert "--restart" in backfill(server, otlp_sink, "--state", notes, exit_code=1)
    assert notes.read_text() == "mine"


def test_follow_sends_runs_as_they_finish_and_outlasts_an_outage(otlp_sink):
    with LettaServer("compaction") as server:
        later, server.runs = server.runs[1:], server.runs[:1]
        options = ("--base-url", server.url, "--url", otlp_sink.url, "--follow", "--interval", 0.05)
        with cli.started("letta", "backfill", *options) as process:
            assert process.stdout.readline() == "Sent 1 run.\n"
            server.overrides["/v1/runs/"] = (500, {})
            assert "Still trying" in process.stderr.readline()
            server.runs += later
            server.overrides.clear()
            assert process.stdout.readline() == "Sent 2 runs.\n"
    assert_matches(received(otlp_sink), "compaction")


def test_backfill_needs_neither_letta_client_nor_the_server_extra(otlp_sink):
    hide = "import sys; sys.modules.update(dict.fromkeys(['letta_client', 'fastapi', 'psycopg', 'platformdirs']))"
    with LettaServer("tool_call") as server:
        script = f"{hide}; from otel_traj_collector.cli import main; main()"
        options = ("--base-url", server.url, "--url", otlp_sink.url)
        subprocess.run([sys.executable, "-c", script, "letta", "backfill", *options], check=True)
    assert_matches(received(otlp_sink), "tool_call")


def test_the_client_and_backfill_make_one_trajectory_in_the_service(plain_service, strict_capture, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_LETTA_FETCH_STEPS", "false")
    otel_traj.instrument(endpoint=plain_service.url)

    def stored():
        return httpx.get(f"{plain_service.url}/v1/trajectories/").json()

    with LettaServer("stream_abandoned") as server:
        replay(server.url, "stream_abandoned")
        assert otel_traj.flush()
        [before] = wait_for(stored)
        backfill(server, plain_service)
    [after] = wait_for(lambda: [each for each in stored() if each["data"]["metadata"]["status"] == "completed"])
    assert [each["id"] for each in stored()] == [before["id"]]
    assert_run_matches(after, exchanges("stream_abandoned")[0], "stream_abandoned")
