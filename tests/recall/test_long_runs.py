"""Long runs: an example keeps the calls that changed something, and a warning the step that decided the run."""

import json
import re
from collections import Counter

import pytest

from otel_traj import jsontext
from otel_traj.document.recalled import without_recalled
from otel_traj.formats.importers.registry import read_paths
from support import needs
from support.stored_runs import said, used

TASK = "Move my delivery to Friday"
TALK = [said("assistant", "Is there anything else?"), said("user", "One moment.")]
LOOKUPS = [step for number in range(30) for step in (used("get_slot", {"slot": number}, "Taken"), TALK)]
MOVE = used("reschedule", {"order": 7, "day": "Friday"}, "Moved")

# The airline tools that write to tau-bench's database.
WRITES = re.compile(r"(book|cancel)_reservation|update_reservation_\w+|send_certificate")


def entries(text):
    return dict(re.findall(r"\[past run (\S+)\]\n(.*?)(?=\n\n|\n\[end of)", text, re.DOTALL))


def writes(calls):
    return Counter(filter(WRITES.fullmatch, calls))


def test_a_long_example_keeps_its_changes_in_order_and_drops_its_talk(client, keep):
    keep(TASK, *LOOKUPS[:30], MOVE, used("frobnicate", {}, "Done"), *LOOKUPS[30:], reward=1)
    for max_tokens in (250, None):
        shown = client.recall(TASK, max_tokens=max_tokens)["text"]
        assert '31. reschedule(order=7, day="Friday") -> "Moved"\n32. frobnicate() -> "Done"' in shown
        numbers = [int(number) for number in re.findall(r"^(\d+)\. ", shown, re.MULTILINE)]
        assert (numbers, "said" in shown, without_recalled(shown)) == (sorted(numbers), False, "")


def test_the_setting_and_sub_agents_count(client, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_STATE_TOOLS", "get_voucher")
    main = [said("user", TASK), *(m for step in [*LOOKUPS, used("search_agent", {}, "Ok")] for m in step)]
    inner = [*used("get_slot", {"slot": 99}, "Free"), *used("get_voucher", {}, "V1")]
    turns = [
        {"messages": main},
        {"messages": inner, "thread": "helper", "parent_tool_call_id": "call-1"},
        {"messages": [*(m for step in LOOKUPS for m in step), said("assistant", "Done.")]},
    ]
    client.process(client.create("support", {"metadata": {"status": "completed"}, "turns": turns})["id"])
    assert '\n62. get_voucher() -> "V1"\n' in client.recall(TASK)["text"]


def test_a_warning_claims_no_more_than_the_runs_in_the_callers_scope_show(client, keep):
    def warning(*steps, group):
        bad = keep(TASK, *LOOKUPS[:8], *steps, *LOOKUPS[8:12], reward=0, group=group)
        for user in ("ann", "bob"):
            shown = client.recall(TASK, group=group, for_user=user)["text"]
            assert without_recalled(shown) == ""
            yield [line for line in entries(shown)[bad].splitlines()[2:] if not line.startswith("Tools it tried")]

    for group in "abc":
        keep(TASK, MOVE, reward=1, group=group, user_id="ann")
    keep(TASK, MOVE, reward=1, group="a", user_id="bob", other_user_ids=["cy"])
    assert list(warning(used("reschedule", {"order": 7, "day": "Monday"}, "Moved to Monday"), group="a")) == [
        [
            'Deciding step: 9. reschedule(day="Monday", …) -> "Moved to Monday"',
            'Evidence: "It gave reschedule another value than the successful run did for: day."',
        ],
        [],
    ]
    refused = [
        'step: 9. reschedule(order=8) -> error "No such order"',
        'Evidence: "reschedule failed once and did not succeed afterwards."',
    ]
    assert list(warning(used("reschedule", {"order": 8}, "No such order", is_error=True), group="b")) == [
        [f"{label} {refused[0]}", refused[1]] for label in ("Deciding", "Suspect")
    ]
    assert list(warning(MOVE, group="c")) == [[], []]


@pytest.mark.slow
def test_tau_bench_examples_show_every_write(client, service):
    path = needs.shared("public/tau-bench/airline.jsonl")
    records = [jsontext.loads(jsontext.dumps(record)) for _, record, *_ in read_paths([path])]
    client.import_(records)
    assert service.drain(120)
    logs = {record["id"]: json.loads(line) for record, line in zip(records, path.read_text().splitlines(), strict=True)}
    count = Counter()
    for log in {log["group"]: log for log in logs.values()}.values():
        shown = client.recall(log["messages"][1]["content"], agent_id="airline")["text"]
        for run_id, entry in entries(shown).items():
            run = logs[run_id]
            calls = [call["function"]["name"] for m in run["messages"] for call in m.get("tool_calls") or []]
            if run["reward"]:
                lines = re.findall(r"^\d+\. (\w+)", entry, re.MULTILINE)
                count.update(good=1, lines=len(lines), talk=lines.count("said"))
                if writes(calls):
                    count.update(writing=1, whole=writes(lines) == writes(calls), none=not writes(lines))
            else:
                errors = any((m["content"] or "").startswith("Error") for m in run["messages"] if m["role"] == "tool")
                count.update(bad=1, erring=errors, error_shown=bool(re.search(r'^Error: |-> error "', entry, re.M)))
                count.update(deciding="Deciding step" in entry, suspect="Suspect step" in entry)
    print(dict(count))
    assert count["whole"] >= 0.9 * count["writing"] > 0
    assert count["talk"] <= 0.1 * count["lines"]
    assert count["error_shown"] == count["erring"]
    assert count["deciding"] > 0
