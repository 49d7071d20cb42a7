"""The builder of runs, where no agent's recording is long enough to show its rules."""

from otel_traj.document import Message, Text
from otel_traj.formats.importers.sessions.events import Call, Prompt, Rewind, Session
from otel_traj.formats.importers.sessions.runs import CONTEXT_BYTES, runs_of
from otel_traj.providers import Reply


def exchange(name, answer="Yes", **more):
    reply = Reply(choices=[Message("assistant", [Text(answer)])])
    return [Prompt(name, None, [Message("user", [Text(name)])], **more), Call(reply=reply, time=None)]


def context(run):
    return [m["content"][0]["text"] for m in run.data["turns"][0]["messages"] if m.get("context")]


def test_context_is_bounded_and_its_lack_is_a_gap():
    events = [event for number in range(50) for event in exchange(f"p{number}", "x" * (CONTEXT_BYTES * 2 // 5))]
    runs = list(runs_of(Session("agent", "s", events)))
    assert context(runs[-1])[::2] == ["p47", "p48"]
    assert ["no_earlier_history" in run.data["metadata"]["gaps"] for run in runs] == [False] * 3 + [True] * 47


def test_a_copy_is_only_context_and_a_rewind_drops_what_followed():
    events = [*exchange("a", is_copy=True), *exchange("b"), Rewind("b", before=True), *exchange("c")]
    runs = runs_of(Session("agent", "s", events))
    assert [(run.task, context(run)) for run in runs] == [("b", ["a", "Yes"]), ("c", ["a", "Yes"])]
