"""What real coding agents exported of scripted sessions, in tests/recordings/coding-agents."""

import json
import random

import httpx
import msgspec
import pytest

from otel_traj import pipeline
from otel_traj.dialects import diagnosis
from otel_traj.document import read_data
from otel_traj.document.transcript import Transcript
from otel_traj.otlp import Batch
from otel_traj.store.ingest import staging
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.cli_in_process import otel_traj
from support.needs import ROOT
from support.otlp_files import read_file
from support.spans import otlp

FOLDER = ROOT / "tests/recordings/coding-agents"
BUILD, TESTS = "Check the build.", "And the tests?"
CLAUDE = ["Bash", "Bash", "Agent", "Bash"]
GEMINI = ["run_shell_command", "read_file", "invoke_agent", "complete_task"]
# Of the first run: its task, turns in the main thread and in all, tools, failed tools, tokens and answer.
FIRST_RUNS = {
    ("claude-code", "spans logs"): (BUILD, 3, 5, CLAUDE, 1, 195, "Done."),
    ("claude-code", "spans"): (BUILD, 3, 5, CLAUDE, 1, 195, None),
    ("claude-code", "logs"): (BUILD, 3, 5, CLAUDE, 1, 195, "Done."),
    ("claude-code-logs", "logs"): (BUILD, 3, 5, CLAUDE, 1, 195, "Done."),
    ("claude-code-no-content", "spans logs"): (None, 3, 5, CLAUDE, 0, 195, None),
    ("gemini-cli", "spans logs"): (BUILD, 3, 6, GEMINI, 1, 234, "Done."),
    ("gemini-cli", "logs"): (BUILD, 3, 6, GEMINI, 1, 234, "Done."),
    # Its spans do not count reasoning.
    ("gemini-cli", "spans"): (BUILD, 3, 6, GEMINI, 1, 210, "Done."),
    ("codex", "spans logs"): (BUILD, 2, 2, ["exec_command"] * 2, 0, 78, None),
    ("copilot-cli", "spans"): (BUILD, 2, 2, ["bash"], 0, 36, "Done."),
    ("claude-agent-sdk", "spans"): (BUILD, 2, 3, CLAUDE, 1, 93, "Done."),
}


def batch_of(name, signals="spans logs"):
    whole = read_file(FOLDER / f"{name}.jsonl")
    return Batch(whole.spans if "spans" in signals else [], whole.logs if "logs" in signals else [])


def documents(name, signals="spans logs"):
    return [read_data(run.data) for run in pipeline.convert([batch_of(name, signals)])]


@pytest.mark.parametrize(("name", "signals"), FIRST_RUNS)
def test_a_request_is_one_run_in_any_order_of_arrival(name, signals):
    batch = batch_of(name, signals)
    runs = pipeline.convert([batch])
    data = read_data(runs[0].data)
    uses, main = Transcript(data).uses, [turn for turn in data.turns if turn.thread == "main"]
    tools = [run.name for turn in data.turns for run in turn.tool_runs]
    answer = main[-1].reply and main[-1].reply.text
    found = runs[0].task, len(main), len(data.turns), tools, sum(use.flagged for use in uses)
    assert (*found, data.metadata.total_tokens, answer) == FIRST_RUNS[name, signals]
    assert (data.metadata.status, batch.rejected) == ("completed", 0)
    assert data.metadata.conversation_id
    assert {run.data["metadata"]["conversation_id"] for run in runs} == {data.metadata.conversation_id}
    assert not any(turn.history_rewritten for turn in data.turns)
    singles = [Batch([span]) for span in batch.spans] + [Batch([], [record]) for record in batch.logs]
    assert pipeline.convert(random.Random(1).sample(singles * 2, 2 * len(singles))) == runs


def test_claude_codes_bodies_give_whole_prompts_until_they_are_cut():
    first, second = documents("claude-code")
    assert [turn.response_id for turn in first.turns] == [f"msg_{number}" for number in range(1, 6)]
    # The main thread has reasoning, whose text Claude Code keeps back.
    assert [turn.fidelity for turn in first.turns] == ["altered", "altered", "exact", "exact", "altered"]
    assert {(turn.agent, turn.parent_tool_call_id) for turn in first.turns[2:4]} == {("general-purpose", "t3")}
    assert "REDACTED" not in msgspec.json.encode(first).decode()
    assert [turn.fidelity for turn in second.turns] == ["exact", "reconstructed", "reconstructed"]
    assert "unreadable_content" in second.metadata.gaps
    assert (second.metadata.status, second.metadata.error.type) == ("failed", "418")
    assert [(use.call.function.name, use.flagged) for use in Transcript(second).uses] == [
        ("Bash", False),
        ("Write", True),
    ]


@pytest.mark.parametrize("name", ["claude-code-logs", "codex", "copilot-cli", "claude-agent-sdk"])
def test_a_turn_whose_prompt_was_not_exported_whole_says_so(name):
    for data in documents(name):
        assert {turn.fidelity for turn in data.turns} == {"reconstructed"}
        assert {"no_input", "no_earlier_history"} & set(data.metadata.gaps)


def test_gemini_clis_log_records_hold_what_its_spans_cut():
    [whole] = documents("gemini-cli")
    assert ({turn.fidelity for turn in whole.turns}, whole.metadata.gaps) == ({"exact"}, [])
    assert [turn.response_id for turn in whole.turns] == [f"resp_{number}" for number in range(1, 7)]
    batch = batch_of("gemini-cli")
    for span in batch.spans:
        if span.name == "llm_call":
            span.attributes["gen_ai.input.messages"] = '[{"role":"us...[TRUNCATED: original length 10001]'
    assert read_data(pipeline.convert([batch])[0].data) == whole
    [cut] = pipeline.convert([Batch(batch.spans)])
    assert "unreadable_content" in cut.data["metadata"]["gaps"]


@pytest.mark.parametrize("name", ["codex", "gemini-cli", "claude-code-logs"])
def test_each_prompt_begins_a_run_though_it_has_the_ids_of_the_last(name):
    first, later = batch_of(name, "logs"), batch_of(name, "logs")
    for record in later.logs:
        record.time_ns += 3600 * 10**9
        record.trace_id = record.trace_id[::-1]
    runs = pipeline.convert([first, later])
    assert len({run.id for run in runs}) == 2
    assert runs[0] == pipeline.convert([first])[0]
    assert len(runs[0].data["turns"]) == len(runs[1].data["turns"])


@pytest.mark.parametrize(
    ("name", "signals", "switches"),
    [
        ("claude-code", "spans", ["OTEL_LOGS_EXPORTER"]),
        ("claude-code", "spans logs", ["watch claude-code"]),
        ("claude-code-logs", "logs", ["ENHANCED_TELEMETRY_BETA", "RAW_API_BODIES"]),
        ("claude-code-no-content", "spans logs", ["PROMPTS", "RESPONSES", "DETAILS", "CONTENT", "RAW_API_BODIES"]),
        ("gemini-cli", "spans logs", []),
        ("gemini-cli", "spans", ["pass logs"]),
        ("codex", "spans", ["/v1/logs"]),
    ],
)
def test_only_the_switches_that_are_off_are_named(name, signals, switches):
    pipeline.observe(batch := batch_of(name, signals))
    fixes = [switch.fix for switch in diagnosis.needed_switches(batch.counts)]
    assert all(switch in fix for switch, fix in zip(switches, fixes, strict=True))


@pytest.fixture
def service(database_url, no_model):
    with running(Settings(port=0, database_url=database_url, processing=False)) as service:
        yield service


def test_the_service_explains_no_runs_then_stores_and_erases_them(service, tmp_path, caplog):
    def send(line):
        signal = "logs" if line.startswith('{"resourceLogs') else "traces"
        client.post(f"/v1/{signal}", content=line, headers={"Content-Type": "application/json"}).raise_for_status()

    def stored():
        assert service.backend.assembler.drain(60)
        lines = otel_traj("export", "--url", service.url).stdout.splitlines()
        return {run["id"]: run["data"] for run in map(json.loads, lines)}

    names = ["claude-code", "claude-code-logs", "gemini-cli", "codex"]
    lines = [line for name in names for line in (FOLDER / f"{name}.jsonl").read_text().splitlines()]
    [spans] = [line for line in lines if "session_task.turn" in line][:1]
    (path := tmp_path / "spans.json").write_text(spans)
    with httpx.Client(base_url=service.url, trust_env=False, timeout=60) as client:
        said = [
            otel_traj(*command, path, exit_code=1).stderr for command in (["convert"], ["import", "--url", service.url])
        ]
        said += [client.get("/", headers={"Accept": "text/html"}).text, caplog.text]
        said.append(otel_traj("doctor", "--url", service.url, exit_code=1).stdout)
        assert all("other spans: 1" in text and "config.toml" in text for text in said)

        for line in random.Random(2).sample(lines, len(lines)):
            send(line)
            service.backend.assembler.drain(60)
        runs = msgspec.to_builtins(pipeline.convert(map(batch_of, names)))
        assert stored() == {run["id"]: run["data"] for run in runs}

        for run in runs:
            client.delete(f"/v1/trajectories/{run['id']}").raise_for_status()
        with service.backend.database.autocommit() as connection:
            traces = [row[0] for row in connection.execute("SELECT DISTINCT trace_id FROM otel_traj.staged")]
            left = staging.load(connection, "default", traces).observations(traces)
        assert left
        assert not any(word in msgspec.json.encode(left) for word in (b"build", b"echo", b"Done", b"Count", b"42\\n"))
        for line in lines:
            send(line)
        assert stored() == {}


def test_convert_fails_where_nothing_makes_a_run(tmp_path, tracing):
    with tracing.span("GET /"):
        pass
    (tmp_path / "spans.pb").write_bytes(otlp(tracing.spans))
    (tmp_path / "empty.jsonl").touch()
    output = tmp_path / "kept.jsonl"
    output.write_text("kept")
    said = otel_traj("convert", tmp_path / "spans.pb", "--output", output, exit_code=1).stderr
    assert "spans: 1" in said
    assert "instrument()" in said
    assert output.read_text() == "kept"
    assert "empty.jsonl: it is empty" in otel_traj("convert", tmp_path / "empty.jsonl", exit_code=1).stderr
