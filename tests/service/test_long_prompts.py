"""Long prompts, sent whole or as references: each is read and staged once, and none is ever guessed."""

import base64
import json
import random
from types import SimpleNamespace

import pytest

from otel_traj import pipeline
from otel_traj.assembly.erasure import Subject
from otel_traj.background import recent
from otel_traj.background.assembly import Assembler
from otel_traj.dialects import genai_messages, names
from otel_traj.document.messages import LONG_PROMPT_BYTES
from otel_traj.document.scores import RewardRange
from otel_traj.observation import ModelCall
from otel_traj.otlp import read_protobuf_traces
from otel_traj.redaction import Redactor
from otel_traj.redaction.texts import Texts
from otel_traj.store import histories
from otel_traj.store.erasure.deletion import Eraser
from otel_traj.store.ingest import staging
from otel_traj.store.limits import Limits
from otel_traj_collector.receiver.intake import MissingBasesError, accept
from support.incremental import WITH_REFERENCES, incremental, with_attributes
from support.spans import PROTOBUF, Tracing, assistant, call, documents, otlp, result, system, user
from support.tables import tables_holding
from support.waiting import wait_for

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3
TOOLS = {names.TOOL_DEFINITIONS: json.dumps([{"type": "function", "name": "lookup", "description": "Finds things."}])}


class Receiver:
    """The receiver of one replica, with a cache of its own."""

    def __init__(self, database, limits=None):
        self.assembler = Assembler(database, reward_range=RewardRange(), limits=limits)
        self.database, self.settings = database, SimpleNamespace(redactor=Redactor())
        self.arrivals = SimpleNamespace(add=lambda *_: None)

    def takes(self, spans, organization_id="default", can_resend=True):
        try:
            receipt = accept(self, organization_id, "traces", read_protobuf_traces(otlp(spans)), can_resend=can_resend)
        except MissingBasesError:
            return False
        assert not receipt.rejected, receipt
        return True


def noise(dice, size_bytes):
    return " ".join(dice.randbytes(4).hex() for _ in range(size_bytes // 9))


def long_run(dice, steps, edits=False, result_bytes=6000, opening="Count the zebras.", **attributes):
    tracing, history = Tracing(), [system("Be brief."), user(opening)]
    with tracing.agent(**attributes):
        for step in range(steps):
            asks = assistant(f"Step {step}", call(call_id := f"call-{dice.getrandbits(48):x}"))
            tracing.chat(history, asks, **(TOOLS if not edits or dice.random() < 0.8 else {}))
            history = [*history, asks, result(call_id, noise(dice, result_bytes))]
            match dice.randrange(10) if edits else None:
                case 0:
                    history[0] = system(f"Be brief. It is step {step}.")
                case 1:
                    del history[2:4]
                case 2:
                    history.append(user("Go on."))
                case 3:
                    history.append(user(f"The key is {SECRET}"))
        tracing.chat(history, assistant("Seven."), **TOOLS)
    return tracing.spans


def prompts(observations):
    return [(o.span_id, o.input, o.tools, o.altered) for o in observations if isinstance(o, ModelCall)]


def staged_prompts(database, spans, organization_id="default"):
    traces = {f"{span.context.trace_id:032x}" for span in spans}
    with database.autocommit() as connection:
        return prompts(staging.load(connection, organization_id, traces).observations(traces))


def true_prompts(spans):
    """Each span is read by itself, so no cache has a part in it."""
    return [each for span in spans for each in prompts(pipeline.observe(read_protobuf_traces(otlp([span]))))]


def stored_bytes(database):
    with database.autocommit() as connection:
        sizes = (f"SELECT sum(pg_column_size(t.*)) FROM otel_traj.{name} t" for name in ("staged", "histories"))
        return sum(connection.execute(query).fetchone()[0] or 0 for query in sizes)


def test_any_order_repetition_or_loss_gives_the_true_history_or_a_gap(store):
    seen = {"resolved": 0, "sent again": 0, "gap": 0, "whole run": 0}
    for seed in range(15):
        dice, organization_id = random.Random(seed), f"seed-{seed}"
        spans = long_run(dice, dice.randrange(3, 10), edits=True)
        can_resend, loss, disorder = seed % 3 > 0, dice.choice([0, 0, 0.2]), dice.choice([0, 2, 20])
        sent = [
            (at + dice.uniform(0, disorder), pair)
            for at, pair in enumerate(zip(spans, incremental(spans), strict=True))
            for _ in range(0 if dice.random() < loss else dice.choice([1, 1, 2]))
        ]
        queue = [pair for _, pair in sorted(sent, key=lambda each: each[0])]
        replicas = [Receiver(store.database) for _ in range(2)]
        while queue:
            whole, short = zip(*(queue.pop(0) for _ in queue[: dice.randint(1, 3)]), strict=True)
            replica = dice.choice([*replicas, Receiver(store.database)])
            if replica.takes(whole if dice.random() < 0.15 else short, organization_id, can_resend):
                seen["resolved"] += 1
            else:
                seen["sent again"] += 1
                assert replica.takes(whole, organization_id)

        truth, staged = true_prompts(spans), staged_prompts(store.database, spans, organization_id)
        assert all(each in truth or (each[1] is None and not can_resend) for each in staged), seed
        store.organization_id = organization_id
        assert store.assembler.drain(60)
        data = store.only()["data"]
        if {each[0] for each in staged} - {each[0] for each in staged if each[1]}:
            seen["gap"] += 1
            assert "no_input" in data["metadata"]["gaps"], seed
        elif can_resend and not loss:
            seen["whole run"] += 1
            assert data == documents(spans)[0]["data"], seed
    assert min(seen.values()) >= 2, seen
    assert not tables_holding(store.database, SECRET)


def test_references_over_http(api):
    spans = long_run(random.Random(1), 5)
    short = incremental(spans)

    def post(batch, headers=WITH_REFERENCES):
        return api.post("/v1/traces", content=otlp(batch), headers=headers)

    assert post([], PROTOBUF).headers["otel-traj-references"] == "1"
    missed = post(short[1:2] + short[-1:])
    assert (missed.status_code, missed.json()) == (412, {"missing": [f"{spans[0].context.span_id:016x}"]})
    assert [post([span]).status_code for span in short] == [200] * len(short)
    wanted = documents(spans)[0]["data"]
    wait_for(lambda: [record["data"] for record in api.get("/v1/trajectories/").json()] == [wanted])


@pytest.mark.parametrize("write", [list, incremental])
def test_each_message_is_parsed_scanned_and_staged_once(store, monkeypatch, write):
    spans, replica, parsed, scanned = long_run(random.Random(1), 24), Receiver(store.database), [], []
    size_bytes = len(spans[-2].attributes[names.INPUT_MESSAGES])
    read, scan = genai_messages.read_message, Texts.may_matter
    monkeypatch.setattr(genai_messages, "read_message", lambda item: parsed.append(len(json.dumps(item))) or read(item))
    monkeypatch.setattr(Texts, "may_matter", lambda self, text: scanned.append(len(text)) or scan(self, text))
    assert all(replica.takes([span]) for span in write(spans))
    assert size_bytes < sum(parsed) < 1.5 * size_bytes
    assert size_bytes < sum(scanned) < 1.5 * size_bytes
    assert stored_bytes(store.database) < size_bytes
    assert staged_prompts(store.database, spans) == true_prompts(spans)


def test_replicas_that_take_turns_read_only_what_the_other_added(store, monkeypatch):
    spans, replicas, loaded = long_run(random.Random(1), 12), [Receiver(store.database), Receiver(store.database)], []
    load = histories.load
    monkeypatch.setattr(histories, "load", lambda *given: loaded.append(load(*given)) or loaded[-1])
    assert all(replicas[at % 2].takes([span]) for at, span in enumerate(incremental(spans)))
    assert [len(nodes) for nodes in loaded[-6:]] == [2] * 6
    assert staged_prompts(store.database, spans) == true_prompts(spans)


@pytest.mark.parametrize("rest", [",]", "]]", ', {"role": "user"', ".5]", ' {"role": "user"}]'])
def test_a_known_start_does_not_make_a_broken_prompt_readable(rest):
    memo, text = genai_messages.Memo(), json.dumps([user("x" * LONG_PROMPT_BYTES)])
    assert len(genai_messages.read_messages(text, memo)) == 1
    assert genai_messages.read_messages(text[:-1] + rest, memo) is None


def test_edited_prompts_do_not_pile_up():
    parsed, request = genai_messages.Parsed(), user("x" * 2**22)
    read = [parsed.read(json.dumps([system(f"Step {step}"), request])) for step in range(16)]
    assert read[0][1] is read[-1][1]
    assert parsed.size_bytes < 12 * 2**22


def test_a_reference_stays_in_its_organisation_and_must_fit(store):
    spans, replica = long_run(random.Random(1), 5), Receiver(store.database)
    *earlier, last, _ = incremental(spans)
    assert replica.takes(earlier)
    assert not replica.takes([last], "another")
    reference = json.loads(last.attributes[names.INPUT_REFERENCE])
    own = {"span_id": f"{last.context.span_id:016x}"}
    for wrong in ({"count": 3}, {"pieces": [[0, 99], 2]}, {"pieces": [[0, 10], 3]}, {"trace_id": "\0"}, own, None):
        text = json.dumps(wrong and reference | wrong)
        assert not replica.takes([with_attributes(last, dict(last.attributes) | {names.INPUT_REFERENCE: text})]), wrong
    assert replica.takes([last])


def test_a_few_references_cannot_make_a_history_of_any_size(store):
    tracing = Tracing()
    base = tracing.chat([user("x " * 2**19)], assistant("Yes."))
    for count in (2**n for n in range(40)):
        ids = {"trace_id": f"{base.context.trace_id:032x}", "span_id": f"{base.context.span_id:016x}"}
        reference = json.dumps(ids | {"count": count, "pieces": [[0, count], [0, count]]})
        base = tracing.chat(None, assistant("Yes."), **{names.INPUT_REFERENCE: reference})
    assert not Receiver(store.database).takes(tracing.spans)


def test_an_erased_history_goes_and_no_cache_brings_it_back(store):
    dice, replica = random.Random(1), Receiver(store.database)
    anns, bobs = (long_run(dice, 5, opening=f"Count {name}'s herd.", **{"user.id": name}) for name in ("ann", "bob"))
    *earlier, last, root = incremental(anns)
    assert replica.takes([*earlier, root, *bobs])
    assert tables_holding(store.database, "ann's herd") == {"staged", "histories"}
    Eraser(store.database, "default").by_subject(Subject("user_id", "ann"))
    assert not replica.takes([last])
    assert not tables_holding(store.database, "ann's herd")
    assert staged_prompts(store.database, bobs) == true_prompts(bobs)


def test_histories_go_when_the_window_closes(store):
    store.send(spans := long_run(random.Random(1), 5))
    with store.database.transaction() as connection:
        connection.execute("UPDATE otel_traj.traces SET expires_at = now() - interval '1 s', due_at = NULL")
        assert staging.expire(connection, 10) == 1
    histories.delete_unused(store.database)
    assert store.count("histories") == 0
    assert store.only()["data"] == documents(spans)[0]["data"]


def test_a_trace_is_as_large_as_its_distinct_messages(store):
    spans = long_run(random.Random(1), 12)
    limits = Limits(trace_bytes=120_000)
    # Each of these replicas counts the whole history again, until the trace is compacted.
    assert all(Receiver(store.database, limits).takes([span]) for span in incremental(spans))
    assert staged_prompts(store.database, spans) == true_prompts(spans)
    replica = Receiver(store.database, limits)
    with pytest.raises(AssertionError, match="max-trace-mib"):
        all(replica.takes([span]) for span in long_run(random.Random(2), 30))


def test_a_cold_replica_keeps_the_images_of_a_history(store):
    tracing, dice, history = Tracing(), random.Random(1), [user("Book a flight.")]
    with tracing.agent():
        for step in range(3):
            image = base64.b64encode(dice.randbytes(30_000)).decode()
            part = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": image}
            history.append({"role": "user", "parts": [part]})
            tracing.chat(history, reply := assistant(f"Click {step}."))
            history.append(reply)
    assert all(Receiver(store.database).takes([span]) for span in incremental(tracing.spans))
    assert store.assembler.drain(60)
    assert store.get(store.only()["id"])["data"] == tracing.document()["data"]


def test_references_in_a_file_are_resolved_from_the_spans_at_hand():
    spans = long_run(random.Random(1), 5, edits=True)
    short = incremental(spans)
    assert documents(short[::-1]) == documents(short[:2], short[2:]) == documents(spans)
    [without_base] = documents(short[1:])
    assert "no_input" in without_base["data"]["metadata"]["gaps"]


def test_caches_are_bounded_in_bytes_and_age(store, monkeypatch):
    replica = Receiver(store.database)
    caches = replica.assembler.caches
    for name, steps in (("small", 4), ("large", 8)):
        assert replica.takes(long_run(random.Random(1), steps), name)
    monkeypatch.setattr(recent, "MAX_BYTES", caches.of("large").size_bytes)
    assert caches.of("small").size_bytes > 0 == caches.of("large").size_bytes
    caches.of("small").expires_at -= recent.MAX_AGE_S
    assert caches.of("small").size_bytes == 0
