import json

import pytest
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam
from openai.types.chat.chat_completion import Choice
from pydantic import TypeAdapter

from otel_traj import pipeline
from otel_traj.document import prompts, read_data
from otel_traj.otlp import read_protobuf_traces
from support.needs import ROOT
from support.spans import assistant, call, result, user
from support.training import LOOKUP, answered, exported, offering, run_of, with_tokens

MESSAGE, TOOL = TypeAdapter(ChatCompletionMessageParam), TypeAdapter(ChatCompletionFunctionToolParam)
EARLIER = [user("Hello"), assistant("Hi.")]


def words(messages):
    return [f"({m['content']})" if m.get("weight") == 0 else m["content"] for m in messages]


def conversations(run, **options):
    return [words(line["messages"]) for line in exported([run], "chat", **options).lines]


def completions(run, **options):
    return [(words(line["prompt"]), words(line["completion"])) for line in exported([run], "trl-sft", **options).lines]


def check_with_openai(line):
    for message in line["messages"]:
        # Pydantic checks an Iterable field only as it is read.
        checked = MESSAGE.validate_python(message)
        list(checked.get("tool_calls", ())), list(checked["content"] or ())
    for tool in line.get("tools", ()):
        TOOL.validate_python(tool)


def test_chat_and_trl_spell_a_tool_call_each_in_their_way():
    def asks(arguments):
        return [{"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": arguments}}]

    prompt = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where is order 7?"}]
    found = {"role": "tool", "content": "shipped", "tool_call_id": "c1"}
    answer, tools = {"role": "assistant", "content": "Shipped."}, [{"type": "function", "function": LOOKUP}]
    asking = {"role": "assistant", "content": None, "tool_calls": asks('{"order": 7}')}
    assert exported([answered()], "chat").lines == [{"messages": [*prompt, asking, found, answer], "tools": tools}]
    completion = [asking | {"content": "", "tool_calls": asks({"order": 7})}, found | {"name": "lookup"}, answer]
    assert exported([answered()], "trl-sft").lines == [{"prompt": prompt, "completion": completion, "tools": tools}]


def test_each_recorded_reply_is_trained_on_once_after_its_own_prompt():
    folders = sorted((ROOT / "tests/recordings/otlp").glob("[ops]*--[hsw][aue]*"))
    batches = [[read_protobuf_traces(path.read_bytes()) for path in folder.glob("traces*.pb")] for folder in folders]
    checked = 0
    for run in (run for pool in batches for run in pipeline.convert(pool)):
        if not (lines := exported([run], "chat").lines):
            continue
        trained = []
        for line in lines:
            check_with_openai(line)
            seen = [(m["role"], m["content"] or "") for m in line["messages"]]
            trained += [
                seen[:i] for i, m in enumerate(line["messages"]) if m["role"] == "assistant" and "weight" not in m
            ]
        expected = [[(m.role, m.text) for m in prompt] for turn, prompt in prompts(read_data(run.data))]
        assert sorted(trained) == sorted(expected)
        checked += 1
    assert checked >= 15


def test_context_is_shown_but_not_trained_on():
    run = answered(earlier=EARLIER, group="g", reward=1)
    assert conversations(run) == [["Be brief.", "Hello", "(Hi.)", "Where is order 7?", None, "shipped", "Shipped."]]
    assert completions(run) == [(["Be brief.", "Hello", "Hi.", "Where is order 7?"], ["", "shipped", "Shipped."])]
    items = exported([run], "art").lines[0]["trajectories"][0]["messages_and_choices"]
    assert [index for index, item in enumerate(items) if "message" in item] == [4, 6]
    assert [completion for _, completion in completions(run, per_reply=True)] == [[""], ["Shipped."]]


def test_a_sub_agent_and_a_rewritten_history_are_examples_of_their_own():
    def script(tracing):
        asks = assistant("Asking.", call("c1"))
        tracing.chat([user("Plan")], asks)
        with tracing.tool("c1", result="Rome"), tracing.agent("scout"):
            tracing.chat([user("Find a city")], assistant("Rome"))
        tracing.chat([user("Plan"), asks, result("c1", "Rome")], assistant("Go."))
        tracing.chat([user("Summary: Rome"), assistant("Go."), user("When?")], assistant("May."))

    run = run_of(script, group="g", reward=1)
    assert conversations(run) == [
        ["Plan", "Asking.", "Rome", "Go."],
        ["Summary: Rome", "(Go.)", "When?", "May."],
        ["Find a city", "Rome"],
    ]
    [only] = exported([run], "art").lines[0]["trajectories"]
    assert len(only["additional_histories"]) == 2


@pytest.mark.parametrize(
    ("replayed", "tools", "count"), [("Hmm", LOOKUP, 1), (None, LOOKUP, 2), ("Hmm", {"name": "b"}, 2)]
)
def test_a_reply_is_shown_with_the_reasoning_and_tools_that_its_call_had(replayed, tools, count):
    def script(tracing):
        tracing.chat([user("Go")], assistant("One", call("c1"), reasoning="Hmm"), **offering(LOOKUP))
        history = [user("Go"), assistant("One", call("c1"), reasoning=replayed), result("c1", "ok")]
        tracing.chat(history, assistant("Two"), **offering(tools))

    lines = exported([run_of(script)], "chat").lines
    assert len(lines) == count
    assert [line["messages"][1].get("reasoning_content") for line in (lines[0], lines[-1])] == ["Hmm", replayed]
    assert [line["tools"][0]["function"] for line in (lines[0], lines[-1])] == [LOOKUP, tools]
    assert ("weight" in lines[-1]["messages"][1]) == (count == 2)


def test_failed_and_cut_off_replies_are_not_trained_on():
    def script(tracing):
        history = [user("A")]
        for reply, finish, follows in [("one", "stop", "B"), ("tw", "length", "C"), ("three", "stop", "D")]:
            tracing.chat(history, assistant(reply), finish=finish)
            history += [assistant(reply), user(follows)]
        tracing.chat(history, None, error="overloaded")

    run = run_of(script)
    assert conversations(run) == [["A", "one", "B", "(tw)", "C", "three"]]
    assert completions(run) == [(["A"], ["one"]), (["A", "one", "B", "tw", "C"], ["three"])]


@pytest.mark.parametrize(
    ("finish", "is_whole"),
    [
        *((finish, True) for finish in ("stop", "STOP", "end_turn", "stop_sequence", "eos", "COMPLETE")),
        *((finish, False) for finish in ("length", "RECITATION", "SPII", "MALFORMED_FUNCTION_CALL", "OTHER")),
        *((finish, False) for finish in ("server_timeout", "schema_enforcement_failed", "a_reason_of_next_year")),
    ],
)
@pytest.mark.parametrize("run_says", [{}, {"otel_traj.run.stop_reason": "end_turn"}])
def test_only_a_reply_that_the_model_ended_is_trained_on_or_a_success(finish, is_whole, run_says):
    run = run_of(lambda tracing: tracing.chat([user("A")], assistant("B"), finish=finish), attributes=run_says)
    assert (len(exported([run], "chat").lines), run.data["outcome"]["type"] == "success") == (is_whole, is_whole)


@pytest.mark.parametrize("kind", ["annotations", "citations", "citation_metadata", "stop_details"])
def test_what_the_provider_adds_to_a_reply_is_dropped(kind):
    run = answered()
    run.data["turns"][1]["messages"][0]["content"].append({"type": "other", "kind": kind, "value": [{"source": "s"}]})
    assert conversations(run) == conversations(answered())


@pytest.mark.parametrize("to", ["chat", "trl-sft", "trl-kto", "art"])
def test_a_run_that_may_lack_calls_is_left_out(to):
    for gap in ("dropped_spans", "unreadable_span", "no_root", "no_subagent", "a_later_gap", "no_usage"):
        run = answered(group="g", reward=1)
        run.data["metadata"]["gaps"] = [gap]
        assert len(exported([run], to).lines) == (gap == "no_usage")
        assert len(exported([run], to, allow_inexact=True).lines) == 1


@pytest.mark.parametrize(
    ("usage", "is_ready"),
    [({}, True), ({"output_tokens": None}, True), ({"output_tokens": 5}, False), ({"input_tokens": 9}, False)],
)
def test_token_ids_must_add_up_to_the_usage(usage, is_ready):
    run = with_tokens(answered(group="g", reward=1))
    run.data["turns"][1] |= usage
    [group], _, report = exported([run], "art")
    assert ("token_ids" in group["trajectories"][0]["messages_and_choices"][-1]) == is_ready
    assert report.notes["runs with token ids and logprobs, which RL needs"] == is_ready


def test_geminis_schema_becomes_json_schema_and_others_stay():
    def written(parameters):
        run = run_of(lambda t: t.chat([user("A")], assistant("B"), **offering({"name": "f", "parameters": parameters})))
        return exported([run], "chat").lines[0]["tools"][0]["function"]["parameters"]

    given = {
        "type": {"type": "STRING", "enum": ["OBJECT"], "nullable": True},
        "order_ids": {"type": "ARRAY", "items": {"ref": "#/defs/order_id"}, "min_items": "1"},
        "either": {"any_of": [{"type": "NUMBER"}, {"type": "BOOLEAN"}], "default": {"type": "STRING"}},
    }
    expected = {
        "type": {"type": ["string", "null"], "enum": ["OBJECT", None]},
        "order_ids": {"type": "array", "items": {"$ref": "#/$defs/order_id"}, "minItems": 1},
        "either": {"anyOf": [{"type": "number"}, {"type": "boolean"}], "default": {"type": "STRING"}},
    }
    schema = {"type": "OBJECT", "properties": given, "defs": {"order_id": {"type": "INTEGER"}}, "propertyOrdering": []}
    assert written(schema) == {"type": "object", "properties": expected, "$defs": {"order_id": {"type": "integer"}}}
    other = {"type": "object", "properties": {"a": {"type": "string", "nullable": True, "example": "x"}}}
    assert written(other) == other


def test_calls_without_ids_get_ones_that_their_results_match():
    [line] = exported([answered(call_id=None)], "chat").lines
    check_with_openai(line)
    assert line["messages"][2]["tool_calls"][0]["id"] == line["messages"][3]["tool_call_id"] == "call00001"


def test_what_cannot_be_right_is_left_out_and_counted():
    altered, running, free, dangling, bent, pictured = (answered() for _ in range(6))
    altered.data["turns"][1]["fidelity"] = "altered"
    running.data["metadata"]["status"] = "running"
    free.data = {"note": "anything"}
    dangling.data["turns"][0]["tool_indexes"] = [5]
    bent.data["turns"][0]["messages"][2]["tool_calls"][0]["function"]["arguments"] = '{"order": '
    pictured.data["turns"][0]["messages"][1]["content"] = [{"type": "media", "modality": "image", "uri": "s3://a/b"}]
    runs = [altered, running, free, dangling, bent, pictured, run_of(lambda t: t.chat([user("A")], None, error="no"))]
    refused = exported(runs, "trl-sft")
    assert (refused.lines, list(refused.report.left_out.values())) == ([], [1] * 7)
    lines = exported(runs, "chat", allow_inexact=True).lines
    assert len(lines) == 3
    check_with_openai(lines[2])
    assert lines[2]["messages"][1]["content"] == [{"type": "image_url", "image_url": {"url": "s3://a/b"}}]


@pytest.mark.parametrize("beside", [False, True])
def test_a_tools_screenshot_follows_the_results_as_a_user_message(beside):
    run, url = answered(group="g", reward=1), "https://example.com/shot.png"
    messages = run.data["turns"][0]["messages"]
    asks, result = messages[-2:]
    if beside:
        asks["tool_calls"].append(asks["tool_calls"][0] | {"id": "other"})
        messages.append(result | {"tool_call_id": "other", "message_id": "other"})
    result["content"] = [{"type": "media", "modality": "image", "uri": url}]
    [line] = exported([run], "chat").lines
    check_with_openai(line)
    assert [message["role"] for message in line["messages"][3:]] == ["tool"] * (1 + beside) + ["user", "assistant"]
    assert line["messages"][3]["content"] == "See the next user message."
    label = [{"type": "text", "text": f"Result of {result['tool_call_id']}:"}] * beside
    assert line["messages"][-2]["content"] == [*label, {"type": "image_url", "image_url": {"url": url}}]
    assert not any("weight" in message for message in line["messages"])

    [group] = exported([run, answered("Worse", group="g", reward=0)], "art").lines
    items = group["trajectories"][0]["messages_and_choices"]
    assert [item.get("message", item) for item in items] == line["messages"]
    assert [index for index, item in enumerate(items) if "message" in item] == [2, len(items) - 1]
    assert not exported([run], "trl-sft").lines


@pytest.mark.parametrize("field", ["reward", "outcome_score", "judge_score", "rank_score"])
def test_the_chosen_reward_is_used_and_never_filled_in(field):
    others = {"reward": 0.9, "outcome_score": 0.9, "judge_score": 0.9, "rank_score": 0.9}
    runs = [answered(str(value), group="g", **others | {field: value}) for value in (0, None, 0.5)]
    kto, dpo, art = (exported(runs, to, reward_from=field) for to in ("trl-kto", "trl-dpo", "art"))
    assert [line["label"] for line in kto.lines] == [False, True]
    assert [(line["chosen"][-1]["content"], line["rejected"][-1]["content"]) for line in dpo.lines] == [("0.5", "0")]
    assert [run["reward"] for run in art.lines[0]["trajectories"]] == [0.5, 0]
    for each in (kto, dpo, art):
        assert each.report.left_out == {f"it has no {field} (see --reward-from)": 1}


def test_pairs_share_their_prompt_and_differ_in_reward_and_replies():
    runs = [
        answered("Good", reward=1),
        answered("Best, but after another prompt", earlier=EARLIER, reward=2),
        answered("Bad", call_id="c2", reward=0),
        *(answered(answer, "Tied", reward=1) for answer in "AB"),
        *(answered("Same", "Same", call_id=f"c{reward}", reward=reward) for reward in (0, 1)),
    ]
    assert exported(runs, "trl-dpo").report.left_out == {"it has no group (see --group-by-task)": 7}
    [pair], _, report = exported(runs, "trl-dpo", group_by_task=True)
    assert [words(pair[side])[-1] for side in ("prompt", "chosen", "rejected")] == ["Where is order 7?", "Good", "Bad"]
    assert sorted(report.left_out.values()) == [2, 3]
    [pair] = exported(runs, "trl-dpo", group_by_task=True, per_reply=True).lines
    assert (words(pair["prompt"])[-1], words(pair["chosen"]), words(pair["rejected"])) == ("shipped", ["Good"], ["Bad"])


def test_art_gathers_groups_and_counts_the_runs_with_tokens():
    runs = [with_tokens(answered(group="a", reward=1)), answered(group="b", reward=1), answered(group="a", reward=0)]
    runs[0].data["metadata"]["metrics"] = {"refunds": 2.0}
    lines, _, report = exported(runs, "art")
    assert [(line["metadata"], len(line["trajectories"])) for line in lines] == [
        ({"group": "a"}, 2),
        ({"group": "b"}, 1),
    ]
    best = lines[0]["trajectories"][0]
    assert best["metrics"] == {"step_count": 2, "input_tokens": 200, "output_tokens": 20, "refunds": 2.0}
    choice = Choice.model_validate(best["messages_and_choices"][2])
    assert (choice.token_ids, [token.logprob for token in choice.logprobs.content]) == ([3, 1], [-0.5, -0.25])
    assert report.notes["runs with token ids and logprobs, which RL needs"] == 1


@pytest.mark.parametrize("to", ["trajectory", "chat"])
def test_duplicates_differ_only_in_ids(to):
    runs = [answered(), answered(call_id="other"), answered("Lost.")]
    assert len(exported(runs, to).lines) == 3
    assert exported(runs, to, drop_duplicates=True).report.left_out == {"it is a duplicate": 1}


@pytest.mark.parametrize("to", ["chat", "trl-kto", "trl-dpo", "art"])
def test_a_split_divides_no_group_and_moves_none_later(to):
    def tasks(lines):
        return {n for n in range(12) if f"Task {n}." in json.dumps(lines)}

    runs = [
        answered(str(r), f"Task {n}.", reward=r, group=f"g{n}" if n % 2 else None) for r in (0, 1) for n in range(12)
    ]
    train, validation, report = exported(runs, to, group_by_task=True, validation_share=0.4)
    assert tasks(validation) == set(range(12)) - tasks(train)
    assert 0 < len(validation) == report.validation_lines < report.lines
    fewer = exported(runs[:6] + runs[12:18], to, group_by_task=True, validation_share=0.4)
    assert tasks(fewer.validation) == tasks(validation) & set(range(6))
    assert exported(runs, to, group_by_task=True, validation_share=0.4, dry_run=True) == ([], [], report)
