"""Each rule by which a failed run is put down to a step."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_traj.document import Feedback
from otel_traj.errors import SetupError
from otel_traj.learning import StateTools, analyse, departure, digest
from support.any_run import any_run
from support.tries import call, run

LOOK = call("get_order", "pending", id=1)
CANCEL = call("cancel_order", "cancelled", id=1)
REFUND = call("send_refund", "sent 5", id=1, amount=5)


def blamed(failed, *others, state_tools=None):
    """The kind, tool and turn that the first run is put down to."""
    report = analyse(map(digest, [failed, *others]), state_tools)
    found = [(m.kind, b.tool, b.turn) for m in report.modes for b in m.runs if b.id == failed.id]
    assert len(found) == (failed.id not in report.unexplained_runs)
    return found[0] if found else None


def ended(trajectory, **metadata):
    trajectory.data["metadata"].update(metadata)
    return trajectory


@pytest.mark.parametrize(
    ("failed", "successes", "expected"),
    [
        ([LOOK, CANCEL, REFUND], [[LOOK, REFUND]], ("extra_call", "cancel_order", 1)),
        ([LOOK, CANCEL], [[CANCEL, REFUND]], ("missing_call", "send_refund", 2)),
        ([call("send_refund", id=1, amount=9), CANCEL], [[CANCEL, REFUND]], ("other_argument", "send_refund", 0)),
        ([CANCEL], [[CANCEL, call("cancel_order", id=2)]], ("missing_call", "cancel_order", 1)),
        ([CANCEL, call("cancel_order", id=2)], [[CANCEL]], ("extra_call", "cancel_order", 1)),
        ([REFUND, REFUND], [[REFUND]], ("extra_call", "send_refund", 1)),
        ([call("send_refund", "Error: no card", id=1)], [[REFUND]], ("tool_error", "send_refund", 0)),
        ([call("transfer_to_human", summary="No idea")], [[CANCEL]], ("missing_call", "cancel_order", 1)),
        ([CANCEL], [[LOOK, CANCEL]] * 2, ("missing_call", "get_order", 1)),
        ([call("get_order", id=2)], [[LOOK]] * 2, ("other_argument", "get_order", 0)),
        ([LOOK, call("escalate")], [[LOOK]] * 2, ("extra_call", "escalate", 1)),
        ([CANCEL], [[CANCEL]] + [[LOOK]] * 10, ("extra_call", "cancel_order", 0)),
        ([call("bash", command="ls && rm -r src")], [[call("bash", command="ls")]], ("extra_call", "bash", 0)),
        (
            [call("str_replace_editor", command="view", path="a.py")],
            [[call("str_replace_editor", command="create", path="a.py")]],
            ("missing_call", "str_replace_editor", 1),
        ),
        ([call("stornieren", id=1)], [[LOOK]], ("extra_call", "stornieren", 0)),
    ],
)
def test_a_difference_from_successes_decides(failed, successes, expected):
    assert blamed(run(0, *failed), *(run(1, *calls) for calls in successes)) == expected


@pytest.mark.parametrize(
    ("failed", "successes"),
    [
        ([REFUND, call("think", thought="Hm"), CANCEL], [[LOOK, CANCEL, REFUND]]),
        ([call("send_refund", amount=5.0, id=1, note=None)], [[REFUND]]),
        ([call("send_mail", to="a", body="It is sent")], [[call("send_mail", to="a", body="We sent it")]]),
        ([call("cancel_order", "Error: busy", id=2), CANCEL], [[CANCEL]]),
        ([CANCEL], [[CANCEL], [CANCEL, REFUND]]),
        ([call("bash", command="grep -n '>x' a.py 2>/dev/null")], [[call("bash", command="cat a.py")]]),
        ([call("book_search", title="Emma")], [[LOOK]]),
        ([call("get_stock", "Error: away")], [[call("get_stock", "Error: away")]]),
    ],
    ids=["order", "spelling", "prose", "recovered", "optional", "shell reads", "noun", "error of successes too"],
)
def test_what_successes_may_also_do_explains_nothing(failed, successes):
    assert blamed(run(0, *failed), *(run(1, *calls) for calls in successes)) is None


def test_only_known_successes_of_the_same_agent_and_task_are_twins():
    failed = run(0, CANCEL)
    assert blamed(failed, run(1, LOOK, agent="bank"), run(1, LOOK, group="other"), run(None, LOOK)) is None
    assert analyse([digest(failed)]).unexplained_without_twin == 1


def test_without_a_group_near_tasks_are_compared_by_their_tools_alone():
    def cancel(reward, order, *calls):
        return run(reward, call("cancel_order", id=order), *calls, group=None, ask=f"Please cancel my order {order}")

    others = [cancel(1, 1, REFUND), run(1, call("create_ticket"), group=None, ask="Please track my order 7")]
    assert blamed(cancel(0, 2), *others) == ("missing_call", "send_refund", 1)
    assert blamed(cancel(0, 3, REFUND), *others) is None
    assert blamed(run(0, group=None, ask="What are your opening hours?"), *others) is None


def test_a_group_without_a_success_is_compared_with_two_near_groups_or_more():
    def cancel(reward, order, *calls):
        ask = f"Please cancel my order {order}"
        return run(reward, call("cancel_order", id=order), *calls, group=f"order-{order}", ask=ask)

    failed, others = cancel(0, 1), [cancel(1, 2, REFUND), cancel(1, 3, REFUND)]
    (mode,) = analyse(map(digest, [failed, *others])).modes
    assert (mode.kind, mode.tool, mode.count) == ("missing_call", "send_refund", 1)
    assert "similar tasks" in mode.runs[0].detail
    assert blamed(failed, others[0]) is None
    assert blamed(failed, *others, cancel(1, 4)) is None
    assert blamed(failed, *others, cancel(1, 1)) is None


@pytest.mark.parametrize(
    ("effect", "names"),
    [
        ("write", "exchange_delivered_order_items modify_user_address send_money schedule_transaction post_webpage"),
        ("write", "mcp__search__createIndex search_replace mark_as_read openTicket github_open_pull_request multiedit"),
        ("write", "checkInPassenger shopping_list_add_item MultiEdit"),
        ("read", "find_user_id_by_name_zip calculate get_scheduled_transactions check_opening_hours get_open_ticket"),
        ("read", "webfetch websearch WebFetch open_file check_in_stock github_list_commit_comments getCheckInTime"),
        ("thought", "mcp__thinking__sequentialthinking todowrite TodoWrite update_plan"),
        ("handoff", "transfer_to_human_agents transferToBilling"),
    ],
)
def test_what_a_name_says(effect, names):
    steps = digest(run(1, *map(call, names.split()))).steps
    assert {step.tool: step.effect for step in steps} == dict.fromkeys(names.split(), effect)


@pytest.mark.parametrize(
    ("command", "effect"),
    [
        ("python - <<'EOF'\nif a > b:\n  rm = 1\nEOF", "read"),
        ("cat <<EOF > a.py\nx = 1\nEOF", "write"),
        ("python - <<EOF\nprint(1)\nEOF\ngit commit -a", "write"),
        ("pytest > /tmp/out.txt", "read"),
    ],
)
def test_what_a_command_says(command, effect):
    assert digest(run(1, call("bash", command=command))).steps[0].effect == effect


def test_arguments_are_compared_by_their_meaning():
    def differs(ours, theirs):
        properties = {"urgent": {"default": False}, "tags": {"default": ["new"]}}
        tools = [{"name": "send", "input_schema": {"properties": properties}}]
        return bool(blamed(run(0, call("send", **ours), tools=tools), run(1, call("send", **theirs), tools=tools)))

    assert not differs({"cc": [], "urgent": False, "commitMessage": "Fix it"}, {"commitMessage": "Mend it"})
    assert differs({"tags": []}, {})
    assert differs({"amount": 0}, {})
    swap = {"old": ["a", "b"], "new": ["x", "y"]}
    assert not differs({"new": ["y", "x"], "old": ["b", "a"]}, swap)
    assert differs({"old": ["a", "b"], "new": ["y", "x"]}, swap)


def test_a_difference_that_successes_show_as_often_explains_nothing():
    def task(n, reward, *scratch):
        return run(reward, *(call("write_file", path=path) for path in ("a.py", *scratch)), group=f"t{n}")

    others = [task(n, 1, *scratch) for n in range(3) for scratch in (["try.py"], [], [], [], [], [])]
    failed = task(0, 0, "check.py")
    assert blamed(failed, *others) == ("extra_call", "write_file", 1)
    assert blamed(task(0, 0, "try.py", "check.py"), *others, *(task(n % 3, 0) for n in range(9))) is None


def test_an_annotation_outranks_a_name_and_a_setting_outranks_both():
    def tools(name, hint):
        return [{"name": name, "input_schema": {}, "annotations": {"readOnlyHint": hint}}]

    assert blamed(run(0, CANCEL, tools=tools("cancel_order", True)), run(1)) is None
    changing = run(0, LOOK, tools=tools("get_order", False))
    assert blamed(changing, run(1)) == ("extra_call", "get_order", 0)
    assert blamed(changing, run(1), state_tools=StateTools.parse("*, !get_order")) is None
    assert blamed(run(0, LOOK), run(1), state_tools=StateTools.parse("get_*")) == ("extra_call", "get_order", 0)
    with pytest.raises(SetupError, match="OTEL_TRAJ_STATE_TOOLS"):
        StateTools.parse("a,!")


def test_tools_and_arguments_on_which_successes_disagree_do_not_count():
    others = []
    for n in range(4):
        others += [run(1, call("pay", key=f"a{n}"), call("save_draft"), group=f"t{n}")]
        others += [run(1, call("pay", key=f"b{n}"), group=f"t{n}")]
    failed, twin = run(0, call("pay", key="c"), call("save_draft")), run(1, call("pay", key="d"))
    assert blamed(failed, twin) == ("extra_call", "save_draft", 1)
    assert blamed(failed, twin, *others) is None


def test_what_successes_often_disagree_on_is_weak_evidence():
    def task(n, *calls):
        return run(1, *calls, group=f"t{n}")

    draft, by_mail = call("save_draft"), call("find_user_by_mail")
    others = [task(n, *calls) for n in range(6) for calls in ([draft, by_mail], [draft, by_mail] * (n % 2))]
    assert blamed(run(0, draft), run(1, CANCEL)) == ("extra_call", "save_draft", 0)
    assert blamed(run(0, draft), run(1, CANCEL), *others) == ("missing_call", "cancel_order", 1)
    assert blamed(run(0), run(1, by_mail), run(1, by_mail), *others) is None


def test_a_call_that_the_twin_tried_is_not_said_to_be_absent_there():
    found = departure(digest(run(0, CANCEL)), [digest(run(1, call("cancel_order", "Error: too late", id=1)))])
    assert (found.kind, "was refused" in found.detail) == ("extra_call", True)


def test_a_departure_names_the_twin_and_the_argument():
    twin = run(1, LOOK, REFUND)
    found = departure(digest(run(0, call("send_refund", id=1, amount=9))), [digest(twin)])
    assert (found.twin, found.twin_turn, found.step, found.arguments) == (twin.id, 1, 0, ("amount",))


def test_errors_are_grouped_by_pattern():
    errors = [
        "Error: order #W123 not found",
        "Error: order 'x y' not found",
        "HTTP 503 from /v1/a",
        "HTTP 404 from /v1/b",
    ]
    report = analyse(digest(run(0, call("get_order", error))) for error in errors)
    assert [(mode.count, mode.title.partition(": ")[2]) for mode in report.modes] == [
        (2, "order … not found"),
        (1, "HTTP 404 from …"),
        (1, "HTTP 503 from …"),
    ]


def test_loops():
    assert blamed(run(0, LOOK, call("get_user"), LOOK)) == ("loop", "get_order", 2)
    assert blamed(run(0, LOOK, CANCEL, LOOK)) is None
    assert blamed(run(0, *(call("get_job", f"{n}%") for n in range(4)))) is None
    assert blamed(run(0, said=["I cannot"] * 3)) == ("loop", None, 1)


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({}, "id is missing"),
        ({"id": True}, "id is not of type integer"),
        ({"id": 1, "tags": ["c"]}, "tags is none of its choices"),
        ({"id": 1, "colour": 1}, "colour is unknown"),
        ('{"id": ', "the arguments are no JSON object"),
        ({"id": 1.0, "tags": None}, None),
    ],
)
def test_arguments_that_break_the_schema(arguments, fault):
    tags = {"anyOf": [{"type": "array", "items": {"enum": ["a", "b"]}}, {"type": "null"}]}
    properties = {"id": {"type": "integer"}, "tags": tags}
    schema = {"type": "object", "properties": properties, "required": ["id"], "additionalProperties": False}
    tools = [{"name": "get_order", "input_schema": schema}]
    report = analyse([digest(run(0, ("get_order", arguments, "ok"), tools=tools))])
    assert [mode.title.partition(": ")[2] for mode in report.modes] == ([fault] if fault else [])
    assert blamed(run(0, ("get_order", arguments, "ok"), LOOK, tools=tools)) is None


def test_a_run_that_was_cut_off_is_not_blamed_for_the_calls_that_it_never_reached():
    crashed = ended(run(None, LOOK), status="failed", error={"type": "RateLimitError", "message": "wait 20s"})
    assert blamed(crashed, run(1, CANCEL)) == ("model_error", None, 1)
    assert blamed(ended(run(0, LOOK), stop_reason="max_steps"), run(1, CANCEL)) == ("limit", None, 1)
    assert blamed(ended(run(0, REFUND), stop_reason="max_steps"), run(1)) == ("extra_call", "send_refund", 0)


def test_the_latest_feedback_counts_when_nothing_else_does():
    def rated(trajectory, *values):
        trajectory.feedback = [Feedback(name="thumbs", value=value, created_at="") for value in values]
        return trajectory

    assert blamed(rated(run(0, LOOK), 1, 0)) == ("feedback", None, 1)
    assert blamed(rated(run(0, LOOK), 0, 1)) is None
    assert blamed(rated(run(0, LOOK, LOOK), 0)) == ("loop", "get_order", 1)


def test_a_long_run_keeps_its_changes_in_a_small_digest():
    long = run(0, *(call("get_page", "x" * 100, n=n) for n in range(400)), CANCEL)
    assert len(digest(long).steps) == 2
    assert blamed(long, run(1)) == ("extra_call", "cancel_order", 400)
    assert blamed(long, *(run(1, call("get_page", n=7), CANCEL) for _ in range(2))) is None
    assert blamed(long, run(1, call("get_page", n=7), CANCEL), state_tools=StateTools.parse("get_page")) is None


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.data())
def test_any_run_is_counted(data):
    raw = any_run(data.draw).data
    runs = [msgspec.structs.replace(run(n % 2), data=each) for n, each in enumerate([raw, raw, {"turns": 3}])]
    report = analyse(map(digest, runs))
    assert report.unexplained + sum(mode.count for mode in report.modes) == report.failed == 2
