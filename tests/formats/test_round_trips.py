"""What goes out as ATIF or OTLP comes back the same, and the formats' own code accepts it."""

import json

import atif as models
import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document import json_schema
from otel_traj.errors import InvalidInputError
from otel_traj.formats.exporters import atif, letta_trajectory, otlp
from support.any_run import any_run
from support.interchange import essence, imported, recorded, reread, trajectory_of
from support.needs import shared
from support.spans import assistant, call, result, system, user


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round-trips")


def check_atif(folder, trajectory):
    written = atif.write(trajectory)
    models.Trajectory.model_validate(written)
    back = reread(folder, written)
    assert essence(back) == essence(trajectory)
    for part in ("turns", "tools", "outcome", "metadata"):
        assert jsontext.loads(jsontext.dumps(back.data[part])) == jsontext.loads(jsontext.dumps(trajectory.data[part]))
    return written


def check_otlp(folder, trajectory):
    written = otlp.write(trajectory)
    assert written == otlp.write(trajectory)
    assert essence(reread(folder, written)) == essence(trajectory)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.data())
def test_any_run_comes_back(folder, data):
    trajectory = any_run(data.draw)
    check_atif(folder, trajectory)
    check_otlp(folder, trajectory)


@pytest.mark.parametrize("check", [check_atif, check_otlp])
def test_every_recorded_run_comes_back(folder, check):
    assert len(recorded()) > 50
    for name, trajectory in recorded().items():
        print(name)
        check(folder, trajectory)


@pytest.mark.parametrize("check", [check_atif, check_otlp])
@pytest.mark.parametrize("status", ["cancelled", "incomplete"])
def test_a_run_that_did_not_finish_says_so(folder, tracing, check, status):
    with tracing.agent():
        tracing.tool_loop()
    trajectory = trajectory_of(tracing)
    trajectory.data["metadata"]["status"] = status
    write = atif.write if check is check_atif else otlp.write
    assert essence(reread(folder, write(trajectory))) == essence(trajectory)


def test_public_atif_runs_come_back_through_atif(folder):
    found, _ = imported(*(shared(f"public/atif-{name}") for name in ("harbor-golden", "conformance")))
    assert len(found) == 3
    for trajectory in found:
        jsonschema.validate(jsontext.loads(jsontext.dumps(trajectory)), json_schema())
        check_atif(folder, trajectory)
        back = essence(reread(folder, otlp.write(trajectory)))
        assert [back[part] for part in ("tokens", "prompts")] == [essence(trajectory)[p] for p in ("tokens", "prompts")]


def test_other_readers_see_a_rewritten_history_as_it_was_sent(folder, tracing):
    asks = assistant(None, call("c1"))
    with tracing.agent(**{"otel_traj.reward": 0.5, "otel_traj.run.group": "task-1"}):
        tracing.chat([system("s"), user("old"), assistant("older"), user("go")], asks)
        tracing.chat([system("s"), user("summary"), asks, result("c1", "r")], assistant("Done."))
    written = check_atif(folder, trajectory_of(tracing))
    assert (written["schema_version"], written["extra"]["reward"], written["extra"]["task_id"]) == (
        "ATIF-v1.7",
        0.5,
        "task-1",
    )
    steps = written["steps"]
    assert steps[5]["extra"]["context_management"]["boundary"] == "replace"
    assert [(s["message"], "is_copied_context" in s, "metrics" in s) for s in steps[:5] + steps[6:]] == [
        ("s", False, False),
        ("old", True, False),
        ("older", True, False),
        ("go", False, False),
        ("", False, True),
        ("s", True, False),
        ("summary", False, False),
        ("", True, False),
        ("Done.", False, True),
    ]


def test_audio_makes_it_v1_8_and_other_media_comes_back(folder, tracing):
    parts = [
        {"type": "blob", "modality": "audio", "mime_type": "audio/mp3", "content": "AAAA"},
        {"type": "uri", "modality": "image", "uri": "https://example.com/a.png"},
        {"type": "file", "modality": "file", "file_id": "f1"},
    ]
    with tracing.agent():
        tracing.chat([{"role": "user", "parts": parts}], assistant("Heard."))
    written = check_atif(folder, trajectory_of(tracing))
    assert written["schema_version"] == "ATIF-v1.8"
    assert [part["type"] for part in written["steps"][0]["message"]] == ["audio", "image", "text"]


def test_lettas_schema_accepts_every_recorded_run():
    schema = json.loads(shared("public/letta-trajectory/trajectory-v1.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    for trajectory in recorded().values():
        if any(turn["messages"] for turn in trajectory.data["turns"]):
            validator.validate(letta_trajectory.write(trajectory))


@pytest.mark.parametrize("write", [atif.write, otlp.write, letta_trajectory.write])
def test_free_form_data_is_refused_with_the_reason(tracing, write):
    with tracing.agent():
        tracing.tool_loop()
    with pytest.raises(InvalidInputError, match="no turns in the standard form"):
        write(replace(trajectory_of(tracing), data={"notes": "free"}))


@pytest.mark.parametrize(
    ("name", "tokens", "roles"),
    [
        ("otlp-agent-prism/rag_earnings_agent.json", (629, 19), [["user", "assistant"]]),
        (
            "otlp-agentevals-tempo/tempo_export_with_batches.json",
            (4648, 129),
            [["system", "user", "assistant", "tool"], ["assistant"]],
        ),
    ],
)
def test_public_traces_convert(folder, name, tokens, roles):
    [trajectory], faults = imported(shared(f"public/{name}"))
    metadata = trajectory.data["metadata"]
    assert (faults, metadata["status"], metadata["gaps"]) == ([], "completed", [])
    assert (metadata["input_tokens"], metadata["output_tokens"]) == tokens
    assert [[message["role"] for message in turn["messages"]] for turn in trajectory.data["turns"]] == roles
    check_atif(folder, trajectory)
    check_otlp(folder, trajectory)


def test_the_last_words_of_a_chat_log_come_back(folder):
    messages = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    trajectory = reread(folder, {"messages": messages})
    assert essence(reread(folder, otlp.write(trajectory))) == essence(trajectory)


def test_public_traces_without_a_model_call_give_nothing():
    assert imported(*shared("public/otlp-proto-examples").glob("*.json")) == ([], [])


@pytest.mark.parametrize("write", [atif.write, otlp.write])
def test_a_run_of_several_users_still_names_them_all(folder, write):
    run = next(iter(recorded().values()))
    users = {"user_id": "ann", "other_user_ids": ["bob", "cy"]}
    run = replace(run, data=run.data | {"metadata": run.data["metadata"] | users})
    back = reread(folder, write(run))
    assert essence(back) == essence(run)
    assert users.items() <= back.data["metadata"].items()
