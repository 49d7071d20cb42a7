import gzip
import json
import tracemalloc

import pytest

from otel_traj.document import identity, prompts, read_data, trajectory_id
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import sources, spellings
from otel_traj.formats.files.sources import Fault
from otel_traj.formats.importers.registry import read_paths
from support.needs import shared


def call(name, call_id=None):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": '{"city": "Zürich"}'}}


MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Weather?"},
    {"role": "assistant", "content": None, "tool_calls": [call("weather", "c1")]},
    {"role": "tool", "tool_call_id": "c1", "content": "14 C"},
    {"role": "assistant", "content": "It is 14 C."},
]
LOG = {"agent_id": "a", "group": "7", "reward": 0.5, "created_at": "2026-01-31T09:30:00Z", "messages": MESSAGES}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "log"
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        items = read_paths([path])
        return [i.message.removeprefix(f"{tmp_path}/") if isinstance(i, Fault) else i.trajectory for i in items]

    return read


def said(record):
    return [
        [(m.role, m.text, *(c.function.name for c in m.tool_calls)) for m in turn.messages]
        for turn in read_data(record.data).turns
    ]


SAID = [
    [("system", "Be brief."), ("user", "Weather?"), ("assistant", "", "weather"), ("tool", "14 C")],
    [("assistant", "It is 14 C.")],
]


def test_a_log_becomes_exact_turns_with_its_labels(read):
    [record] = read(LOG | {"run_id": "r", "tools": [{"type": "function", "function": {"name": "weather"}}], "trial": 2})
    data = read_data(record.data)
    assert said(record) == SAID
    assert (record.id, record.agent_id, record.task, record.reward) == (trajectory_id("r"), "a", "Weather?", 0.5)
    assert (record.created_at, data.metadata.group) == ("2026-01-31T09:30:00.000000Z", "7")
    assert (data.metadata.attributes, data.metadata.tools_used) == ({"trial": 2}, ["weather"])
    assert [(turn.fidelity, turn.stop_reason) for turn in data.turns] == [
        ("exact", "tool_calls"),
        ("exact", "end_turn"),
    ]
    assert (data.tools[0].name, data.metadata.total_tokens, data.outcome.type) == ("weather", None, "success")


ANTHROPIC = {
    "system": "Be brief.",
    "tools": [{"name": "weather", "input_schema": {"type": "object"}}],
    "messages": [
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "weather", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "14 C"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "It is 14 C."}]},
    ],
}
SHAREGPT = {
    "system": "Be brief.",
    "tools": '[{"name": "weather", "parameters": {"type": "object"}}]',
    "conversations": [
        {"from": "human", "value": "Weather?"},
        {"from": "function_call", "value": '{"name": "weather", "arguments": {}}'},
        {"from": "observation", "value": "14 C"},
        {"from": "gpt", "value": "It is 14 C."},
    ],
}


@pytest.mark.parametrize("log", [ANTHROPIC, SHAREGPT])
def test_other_shapes_give_the_same_turns(read, log):
    [record] = read(log)
    assert said(record) == SAID
    assert record.data["tools"] == [{"name": "weather", "type": "function", "parameters": {"type": "object"}}]


def test_bare_messages_are_one_run_for_each_array(read):
    assert [said(record) for record in read("\n".join(map(json.dumps, MESSAGES)))] == [SAID]
    assert [said(record) for record in read([MESSAGES, MESSAGES])] == [SAID, SAID]
    line = json.dumps(MESSAGES)
    first, fault, last = read("\n".join([line, line.replace('"Weather?"', "Weather?"), line]))
    assert (said(first), said(last)) == (SAID, SAID)
    assert fault.startswith("log:2, record 2: broken JSON")


@pytest.mark.parametrize("kind", ["log", "document", "data"])
def test_files_as_people_save_them_give_the_clean_result(read, kind):
    value = LOG
    if kind != "log":
        [built] = read(LOG)
        document = json.loads(json.dumps({key: getattr(built, key) for key in ("id", "agent_id", "data", "reward")}))
        value = document | {"created_at": built.created_at} if kind == "document" else document["data"]
    line = json.dumps(value, ensure_ascii=False)
    [clean] = read(line)
    respelt = line.replace('"user"', '"User"').replace('"assistant"', '"ASSISTANT"').replace(": 0.5,", ': "0.5",')
    respelt = respelt.replace('"step_count": 2', '"step_count": "2"')
    for spelling in ("2026-01-31T09:30:00Z", "2026-01-31T09:30:00.000000Z"):
        respelt = respelt.replace(spelling, "Sat, 31 Jan 2026 10:30:00 +0100")
    for saved in (
        line.encode("utf-8-sig"),
        line.encode("utf-16"),
        f"\r\n\r\n{line}\r\n\r\n",
        json.dumps([value], indent=2).replace("\n", "\r\n"),
        gzip.compress(line.encode()),
        f"// saved by hand\n```json\n{line}\n```\n",
        line.replace('"type": "text"', '"type": " Text"').replace('"step_count": 2', '"step_count": 2.0'),
        respelt,
    ):
        assert read(saved) == [clean]


def test_results_without_ids_are_matched_within_their_turn(read):
    messages = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "tool_calls": [call("a", "1"), call("b", "2"), call("c", "3")]},
        {"role": "tool", "name": "c", "content": "of c"},
        {"role": "tool", "content": "of b"},
        {"role": "tool", "tool_call_id": "1", "content": "of a"},
        {"role": "assistant", "tool_calls": [call("d", "1")]},
        {"role": "tool", "content": "of d"},
    ]
    [record] = read(messages)
    results = [[m.tool_call_id for m in turn.messages if m.role == "tool"] for turn in read_data(record.data).turns]
    assert results == [["3", "2", "1"], ["1"]]


def test_an_unanswered_message_is_kept_but_is_not_the_task(read):
    [record] = read([MESSAGES[1], MESSAGES[4], {"role": "user", "content": "Bye"}])
    assert (record.task, said(record)[0][-1]) == ("Weather?", ("user", "Bye"))


def test_a_reply_with_no_weight_is_context(read):
    [record] = read([*MESSAGES[:2], MESSAGES[2] | {"weight": 0}, *MESSAGES[3:]])
    [turn] = read_data(record.data).turns
    assert [message.context for message in turn.messages] == [False, True, True, True, False]


def test_text_under_another_key_is_not_taken_for_an_empty_message(read):
    other = {"messages": [{"role": "user", "text": "Hi"}, {"role": "assistant", "text": "Hello"}]}
    assert "not a known format" in read(other)[0]
    assert "message 1 has no `content`" in read([LOG, other])[1]


def test_a_broken_record_is_named_and_the_rest_are_read(read):
    line = json.dumps(LOG)
    bad = [line[:70], line.replace("0.5", '"high"'), line.replace('"tool"', '"critic"'), '{"messages": []}', '{"a": 1}']
    first, *faults, last = read("\n".join([line, *bad, line]))
    assert (first.data["turns"], first.reward) == (last.data["turns"], last.reward)
    assert [fault[:6] for fault in faults] == [f"log:{number}:" for number in range(2, 7)]
    assert "reward is 'high'" in faults[1]
    assert "message 4 has the role 'critic'" in faults[2]
    first, fault, last = read(f"[{line},{line.replace('0.5', '0..5')},{line}]")
    assert (first.data["turns"], fault[:28]) == (last.data["turns"], "log:1, record 2: broken JSON")


def test_an_array_on_one_line_may_be_split_anywhere(read, monkeypatch):
    logs = [LOG | {"run_id": f"{n}😀", "flags": [True, None, -1.5e-3]} for n in range(12)]
    whole = read(logs)
    for size in (7, 11, 64):
        monkeypatch.setattr(sources, "_PIECE_BYTES", size)
        assert read(logs) == whole


def test_a_compressed_array_is_not_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_PIECE_BYTES", 2**14)
    logs = [LOG | {"note": f"{n}" * 10_000} for n in range(100, 300)]
    text = json.dumps(logs).encode()
    (path := tmp_path / "log.gz").write_bytes(gzip.compress(text, 0))
    tracemalloc.start()
    try:
        assert sum(not isinstance(item, Fault) for item in read_paths([path])) == 200
        assert tracemalloc.get_traced_memory()[1] < len(text) / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "spelt",
    [
        1769851800,
        "1769851800000",
        "2026-01-31 09:30",
        "2026/1/31 9:30",
        "1/31/2026 9:30 AM",
        "31.01.2026 09:30 UTC",
        "31 Jan 2026 09:30:00.000000",
        "January 31, 2026, 9:30 AM",
        "Sat, 31 Jan 2026 10:30:00 +0100",
        "Sat, 31 Jan 2026 04:30:00 EST",
        "31-Jan-2026 2:30 PM +05:00",
    ],
)
def test_times_are_read_in_any_clear_spelling(spelt):
    assert spellings.time(spelt, "start") == "2026-01-31T09:30:00.000000Z"


def test_an_ambiguous_date_is_not_guessed():
    with pytest.raises(InvalidInputError, match="start is '01/02/2026'"):
        spellings.time("01/02/2026", "start")


def test_every_prompt_of_tau_bench_is_rebuilt():
    path = shared("public/tau-bench/airline.jsonl")
    logs = [json.loads(line) for line in path.read_text().splitlines()]
    for log, (_, record, *_) in zip(logs, read_paths([path]), strict=True):
        data = read_data(record.data)
        assert (data.run_id, data.metadata.group, record.reward) == (log["run_id"], log["group"], log["reward"])
        given = [(m["role"], m["content"] or "", m.get("tool_call_id")) for m in log["messages"]]
        expected = [given[:index] for index, message in enumerate(given) if message[0] == "assistant"]
        assert [[(m.role, m.text, m.tool_call_id) for m in prompt] for _, prompt in prompts(data)] == expected
        assert (data.metadata.message_count, data.metadata.gaps) == (len(given), ["no_usage"])


ITEMS = [
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look it up."}]},
    {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c1", "output": "14 C"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It is 14 C."}]},
]


@pytest.mark.parametrize(
    "row",
    [
        [*MESSAGES[:2], *ITEMS],
        {"instructions": "Be brief.", "input": [MESSAGES[1], *ITEMS]},
        {"instructions": "Be brief.", "input": "Weather?", "output": ITEMS},
        {"prompt": MESSAGES[:2], "completion": MESSAGES[2:]},
        {"prompt": json.dumps(MESSAGES[:2]), "completion": json.dumps(MESSAGES[2:])},
    ],
)
def test_items_and_completions_are_read_like_messages(read, row):
    assert list(map(said, read(row))) == [SAID]


def test_a_reply_in_a_prompt_is_context_and_ktos_label_is_the_reward(read):
    [record] = read({"prompt": MESSAGES[:4], "completion": MESSAGES[4:], "label": False})
    assert (len(said(record)), record.reward, record.task) == (1, 0, "Weather?")


def chat(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Q", "chosen": "Yes", "rejected": "No"},
        {"instruction": "Q", "input": "", "chosen": "Yes", "rejected": "No"},
        {"prompt": "Q", "chosen": chat("Q", "Yes"), "rejected": chat("Q", "No")},
        {"messages": chat("Hi", "Hello", "Q"), "chosen": chat("", "Yes")[1], "rejected": chat("", "No")[1]},
        {"chosen": "\n\nHuman: Q\n\nAssistant: Yes", "rejected": "\n\nHuman: Q\n\nAssistant: No"},
    ],
)
def test_a_preference_pair_is_two_runs_of_one_group(read, row):
    records = read(row)
    assert [(r.task, r.reward, r.tags, len(said(r)), said(r)[0][-1][1]) for r in records] == [
        ("Q", 1, ["chosen"], 1, "Yes"),
        ("Q", 0, ["rejected"], 1, "No"),
    ]
    assert len({r.data["metadata"]["group"] for r in records} - {None}) == 1


def test_hermes_calls_become_calls_and_the_log_keeps_its_id_and_digest(read):
    asks = '<tool_call>\n{"name": "weather", "arguments": {}}\n</tool_call>'
    answer = '<tool_response>\n{"name": "weather", "content": "14 C"}\n</tool_response>'
    turns = [
        ("human", "Weather?"),
        ("gpt", f"Wait.\n{asks}\n{asks}"),
        ("tool", f"{answer}\n{answer}"),
        ("gpt", "Mild."),
    ]
    [record] = read([{"from": who, "value": text} for who, text in turns])
    assert said(record)[0][1:] == [("assistant", "Wait.", "weather", "weather"), ("tool", "14 C"), ("tool", "14 C")]
    assert (record.id, identity.digest(record)) == (
        "trajectory-8f6f0755-2f23-5649-3cb6-452351acc42a",
        "9f9531479bbf13f0",
    )
    # An example in a chat, or a call that a user's message answers, stays text.
    [record] = read(chat("Weather?", asks, answer, "Mild."))
    assert said(record)[0][1] == ("assistant", asks)


@pytest.mark.parametrize("around", ["```json\n{}\n```\n", "// exported\n{}\n"])
def test_every_format_may_stand_among_remarks(read, around):
    steps = [{"step_id": 1, "source": "user", "message": "hi"}, {"step_id": 2, "source": "agent", "message": "ho"}]
    atif = {"schema_version": "ATIF-v1.6", "agent": {"name": "a"}, "steps": steps}
    for content in (atif, [{"role": "meta", "source": "a"}, *chat("hi", "ho")]):
        assert list(map(said, read(around.format(json.dumps(content))))) == [[[("user", "hi"), ("assistant", "ho")]]]


def test_json_that_holds_no_run_is_told_what_it_is(read):
    assert "is a JSON Schema" in read({"$defs": {}, "type": "array"})[0]
    assert "has the keys 'task-1', and no messages" in read({"task-1": [{"name": "book"}]})[0]
