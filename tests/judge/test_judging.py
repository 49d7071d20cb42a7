import json
import threading
import time
from datetime import timedelta
from email.utils import formatdate

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_traj
from otel_traj.background import judging as worker
from otel_traj.document import Judging, Processing
from otel_traj.llm.chat import Question
from otel_traj.prices import cost_usd
from otel_traj.search.embedder import configured_embedder
from otel_traj.store import judge, queue
from support.judge import VERDICT, after, says, shown, verdict
from support.llm import json_answer
from support.llm_openai import completion, error, reply
from support.stored_runs import ORG, found, records, rows, run_data, store
from support.waiting import wait_for


def get(database, run):
    return records(database).get(ORG, run)


def judged(database, processor, request="Refund my parcel"):
    run = store(database, request)
    assert processor.drain(60)
    return get(database, run)


def test_one_call_gives_summary_score_tags_and_lessons(database, judging, llm, embeddings):
    llm.script(verdict(lessons=["Photograph the packaging first.", " ", "Two.", "Three.", "Four."]))
    processor = judging(rubric="Reward {brevity}.")
    record = judged(database, processor)
    assert (record.searchable_summary, record.score_reasoning) == (VERDICT["summary"], VERDICT["reasoning"])
    assert (record.judge_score, record.outcome_score, record.score_source) == (0.9, 0.9, "judge")
    assert (record.tags, record.lessons) == (["refund"], ["Photograph the packaging first.", "Two.", "Three."])
    cost = cost_usd("gpt-4o-mini", 11, 7)
    assert cost > 0
    assert record.processing == Processing("done", None, Judging("done", None, "gpt-4o-mini", 11, 7, cost))
    [request] = llm.requests
    assert (request.path, request.headers["authorization"]) == ("/v1/chat/completions", "Bearer sk-scripted")
    assert request.json["response_format"]["type"] == "json_schema"
    assert "Reward {brevity}." in request.json["messages"][0]["content"]
    assert " ".join([record.searchable_summary, *record.lessons]) in embeddings.requests[-1].json["input"]
    assert rows(database, "SELECT words @@ 'photograph'::tsquery FROM otel_traj.search_words") == [(True,)]


def test_a_key_alone_sends_nothing(database, make_processor, llm, monkeypatch):
    for prefix in ("OPENAI", "OTEL_TRAJ_JUDGE"):
        monkeypatch.setenv(f"{prefix}_API_KEY", "sk-scripted")
        monkeypatch.setenv(f"{prefix}_BASE_URL", llm.url)
    processor = make_processor()
    processor.start()
    record = judged(database, processor)
    processor.process(ORG, record.id)
    assert (get(database, record.id).processing, llm.requests) == (Processing("done"), [])


def test_a_slow_judge_delays_nothing_and_keeps_its_leases(database, judging, llm, monkeypatch):
    for module in (judge, queue):
        monkeypatch.setattr(module, "LEASE", timedelta(seconds=6))
    gate = llm.gate()
    llm.default = after(gate, verdict())
    processor, _ = judging(concurrency=1), judging(concurrency=1)
    runs = [store(database, f"Refund parcel {number}") for number in range(3)]
    wait_for(lambda: llm.requests and rows(database, "SELECT count(*) FROM otel_traj.embeddings") == [(3,)])
    assert set(found(processor, "refund parcel")) == set(runs)
    assert {(get(database, run).processing.state, get(database, run).judge_score) for run in runs} == {
        ("pending", None)
    }
    [(began,)] = rows(database, "SELECT now()::text")
    wait_for(lambda: rows(database, f"SELECT now() > '{began}'::timestamptz + interval '7 s'") == [(True,)])
    open_for_long = f"datname = current_database() AND state ~ 'in transaction' AND xact_start < '{began}'"
    assert rows(database, f"SELECT pid FROM pg_stat_activity WHERE {open_for_long}") == []
    assert len(llm.requests) == 1
    gate.set()
    assert processor.drain(60)
    assert ([get(database, run).judge_score for run in runs], len(llm.requests)) == ([0.9] * 3, 3)


def test_a_backlog_is_judged_at_the_full_concurrency(database, judging, llm):
    gate = llm.gate()
    llm.default = after(gate, verdict())
    for number in range(8):
        store(database, f"Refund parcel {number}")
    processor = judging(concurrency=6)
    wait_for(lambda: len(llm.requests) == 6)
    gate.set()
    assert processor.drain(60)
    assert len(llm.requests) == 8


def test_the_daily_cap_holds_across_workers_and_ends_with_the_day(database, judging, llm):
    runs = [store(database, f"Refund parcel {number}") for number in range(8)]
    processors = [judging(daily_tokens=50) for _ in range(3)]
    assert processors[0].drain(60)
    assert (len(llm.requests), rows(database, "SELECT tokens FROM otel_traj.judge_usage")) == (3, [(54,)])
    left = [record for run in runs if (record := get(database, run)).judge_score is None]
    assert [(record.processing.state, record.processing.judge.state) for record in left] == [("done", "skipped")] * 5
    assert "daily cap of 50" in left[0].processing.judge.reason
    rows(database, "UPDATE otel_traj.judge_usage SET day = day - 1")
    processors[0].process(ORG, left[0].id)
    assert get(database, left[0].id).judge_score == 0.9


def test_an_answer_without_usage_still_counts_towards_the_cap(database, judging, llm):
    llm.default = says(json.dumps(VERDICT), usage=None)
    processor = judging(daily_tokens=100)
    assert judged(database, processor).processing.judge == Judging("done", model="gpt-4o-mini")
    assert judged(database, processor).processing.judge.state == "skipped"


def test_an_unsampled_run_says_so_and_is_judged_on_request(database, judging, llm):
    processor = judging(sample_rate=0)
    record = judged(database, processor)
    assert (record.processing.state, record.outcome_score, llm.requests) == ("done", None, [])
    assert "not sampled" in record.processing.judge.reason
    processor.process(ORG, record.id)
    assert (get(database, record.id).judge_score, get(database, record.id).processing.state) == (0.9, "done")


def test_sampling_judges_a_share_of_the_runs(database, judging, llm):
    runs = [store(database, "Refund my parcel") for _ in range(30)]
    assert judging(sample_rate=0.5).drain(60)
    assert 0 < sum(get(database, run).judge_score is not None for run in runs) == len(llm.requests) < 30


@pytest.mark.parametrize(
    "data",
    [
        {},
        {"reward": 1},
        {"schema_version": 1, "turns": [{"model": "m", "messages": [{"role": "user", "content": []}]}]},
    ],
)
def test_a_run_without_content_stays_unscored(database, judging, llm, data):
    run = records(database).create(ORG, "support", data).id
    processor = judging()
    assert processor.drain(60)
    processor.process(ORG, run)
    record = get(database, run)
    assert (record.processing, record.judge_score) == (
        Processing("done", None, Judging("skipped", worker.NO_CONTENT)),
        None,
    )
    assert not llm.requests


@pytest.mark.parametrize("status", [429, 500, 503])
def test_passing_faults_are_retried(database, judging, llm, monkeypatch, status):
    monkeypatch.setattr(worker, "RETRY_DELAYS_S", (0,))
    llm.script(*[error(status, "Busy")] * 4)
    assert (judged(database, judging()).judge_score, len(llm.requests)) == (0.9, 5)


def test_a_time_out_is_retried(database, judging, llm):
    llm.script(after(llm.gate(), verdict()))
    assert judged(database, judging(timeout_s=1)).judge_score == 0.9
    assert len(llm.requests) >= 2


def test_a_lasting_fault_backs_off_visibly_and_then_fails(database, judging, llm, monkeypatch):
    monkeypatch.setattr(worker, "RETRY_DELAYS_S", (3600,))
    llm.default = error(503, "Overloaded")
    run = store(database, "Refund my parcel")
    processor = judging()
    assert "503: Overloaded" in wait_for(lambda: get(database, run).processing.error)
    assert get(database, run).processing.state == "pending"
    assert rows(database, "SELECT due_at > now() + interval '50 min' FROM otel_traj.judge_queue") == [(True,)]
    rows(database, "UPDATE otel_traj.judge_queue SET due_at = now()")
    assert processor.drain(60)
    assert (get(database, run).processing.state, get(database, run).judge_score) == ("failed", None)


BAD_ANSWERS = [
    (says(""), "empty"),
    (says("A fine run, 9/10"), "not a JSON object"),
    (says(json.dumps(VERDICT)[:-20]), "not a JSON object"),
    (says(None, refusal="No."), "refused"),
    (says('{"summary": "s", "reasoning": "r"}'), "score"),
    *((verdict(score=score), "score") for score in (7, -0.1, None, True, "high", "nan", float("nan"))),
    (verdict(summary=" "), "summary"),
    (json_answer({"choices": []}), "empty"),
    (json_answer(["hello"]), "not a chat completion"),
    (error(401, "Wrong key: sk-scripted"), "Wrong key: (key). Check OTEL_TRAJ_JUDGE_API_KEY"),
    (error(404, "No such model"), "--judge-model"),
]


def test_a_bad_answer_is_a_visible_failure_that_can_be_retried(database, judging, llm):
    processor = judging()
    for answer, complaint in BAD_ANSWERS:
        llm.script(answer)
        record = judged(database, processor)
        assert (record.processing.state, record.judge_score, record.outcome_score) == ("failed", None, None), complaint
        assert complaint in record.processing.error
        assert record.searchable_summary.startswith("Request: Refund my parcel")
    assert len(llm.requests) == len(BAD_ANSWERS)
    processor.process(ORG, record.id)
    assert (get(database, record.id).processing.state, get(database, record.id).judge_score) == ("done", 0.9)


@pytest.mark.parametrize(
    ("known", "refusal", "calls"),
    [
        ("json_object", "This response_format type is unavailable now", 3),
        (None, "Unknown parameter: response_format", 4),
        ("json_object", "Bad request", 4),
    ],
)
def test_a_server_without_json_schema_works(database, judging, llm, known, refusal, calls):
    chatty = says(f'<think>{{"score": 0}}</think>Sure {{here}}:\n```json\n{json.dumps(VERDICT)}\n```')
    llm.default = lambda request: (
        chatty if request.json.get("response_format", {}).get("type") == known else error(400, refusal)
    )
    processor = judging()
    assert [judged(database, processor).judge_score for _ in range(2)] == [0.9, 0.9]
    assert len(llm.requests) == calls


def refused(status, headers=None, **fields):
    return json_answer({"error": {"message": "No.", **fields}}, status, {"retry-after-ms": "1"} | (headers or {}))


def counted(model="qwen3", **usage):
    return json_answer(completion(json.dumps(VERDICT), usage=usage) | {"model": model})


@pytest.mark.parametrize(
    ("refusal", "formats"),
    [
        (refused(400, code="json_validate_failed"), ["json_schema", "json_object"]),
        (error(400, "The output does not match the json_schema"), ["json_schema", "json_object"]),
        (refused(400, code="content_filter"), ["json_schema"]),
    ],
)
def test_one_runs_refusal_leaves_the_format_of_the_next(database, judging, llm, refusal, formats):
    llm.script(refusal)
    processor = judging()
    assert [judged(database, processor).judge_score for _ in range(2)][1] == 0.9
    assert [request.json["response_format"]["type"] for request in llm.requests] == [*formats, "json_schema"]


@pytest.mark.parametrize(
    "text", ["The parcel left the depot at noon. " * 400, "包裹中午离开了仓库" * 800], ids=["en", "zh"]
)
def test_a_prompt_that_the_server_cut_is_not_scored(database, judging, llm, text):
    llm.script(*(counted(prompt_tokens=tokens, completion_tokens=60) for tokens in (2050, 9000)))
    processor = judging()
    record = judged(database, processor, text)
    assert (record.judge_score, record.processing.judge.state) == (None, "failed")
    assert record.processing.judge.input_tokens == 2050
    assert "read only 2,050 tokens" in record.processing.error
    assert judged(database, processor, text).judge_score == 0.9


def test_a_script_with_marks_inside_its_words_is_not_taken_for_cut():
    assert not Question("judgement", "", "पार्सल दोपहर में डिपो से निकला " * 500, {}).was_cut(3000)


def test_an_error_inside_a_200_is_retried(database, judging, llm, monkeypatch):
    monkeypatch.setattr(worker, "RETRY_DELAYS_S", (0,))
    in_a_choice = {"choices": [{"message": {"content": "{"}, "finish_reason": "error"}]}
    llm.script(refused(200, code=502), refused(200, code=429), refused(200), json_answer(in_a_choice))
    assert (judged(database, judging()).judge_score, len(llm.requests)) == (0.9, 5)


@pytest.mark.parametrize("refusal", [refused(429, type="insufficient_quota"), refused(200, code=402)])
def test_a_spent_quota_is_not_retried(database, judging, llm, refusal):
    llm.default = refusal
    record = judged(database, judging())
    assert (record.processing.state, len(llm.requests)) == ("failed", 1)
    assert "Add credit" in record.processing.error


def test_retry_after_may_be_a_date(database, judging, llm):
    llm.default = json_answer({"error": "Slow down"}, 429, {"retry-after": formatdate(time.time() + 1800, usegmt=True)})
    run = store(database, "Refund my parcel")
    judging()
    assert "429: Slow down" in wait_for(lambda: get(database, run).processing.error)
    assert rows(database, "SELECT due_at > now() + interval '25 min' FROM otel_traj.judge_queue") == [(True,)]


def test_the_judges_reasoning_is_counted_and_a_local_judge_has_no_cost(database, judging, llm):
    usage = {"prompt_tokens": 500, "completion_tokens": 60, "total_tokens": 4560}
    usage["completion_tokens_details"] = {"reasoning_tokens": 4000}
    llm.script(counted("grok-4", **usage), counted("deepseek-r1", **usage))
    processor = judging()
    assert [judged(database, processor).processing.judge for _ in range(2)] == [
        Judging("done", None, "grok-4", 500, 4060, pytest.approx((500 * 3 + 4060 * 15) / 1e6)),
        Judging("done", None, "deepseek-r1", 500, 4060, None),
    ]
    assert rows(database, "SELECT tokens FROM otel_traj.judge_usage") == [(9120,)]


def test_a_result_for_changed_data_is_discarded(database, judging, llm):
    old, new = llm.gate(), llm.gate()
    llm.script(after(old, verdict(score=0.1, tags=["stale"])), after(new, verdict()))
    run = store(database, "Refund my parcel")
    processor = judging(concurrency=1)
    wait_for(lambda: llm.requests)
    records(database).update(ORG, run, data=run_data("Track my parcel"))
    old.set()
    wait_for(lambda: len(llm.requests) == 2)
    assert (get(database, run).judge_score, get(database, run).tags) == (None, [])
    new.set()
    assert processor.drain(60)
    assert ("Track my parcel" in shown(llm.requests[1]), get(database, run).judge_score) == (True, 0.9)


def test_a_judgement_goes_with_its_data_and_the_users_tags_stay(database, judging, llm):
    processor, run = judging(work=False), store(database, "Refund my parcel")
    records(database).update(ORG, run, tags=["mine", "refund"], reward=0.2)
    llm.script(verdict(tags=["refund", "first"]), verdict(tags=["second"]))
    for tags in (["mine", "refund", "first"], ["mine", "refund", "second"]):
        processor.process(ORG, run)
        assert (get(database, run).tags, get(database, run).outcome_score) == (tags, 0.2)
    record = records(database).update(ORG, run, data=run_data("Track my parcel"))
    assert (record.tags, record.lessons, record.processing) == (["mine", "refund"], [], Processing())
    assert (record.judge_score, record.score_reasoning, record.searchable_summary) == (None, None, None)


def test_processing_now_shares_a_call_that_is_under_way(database, judging, llm):
    gate = llm.gate()
    llm.script(after(gate, verdict()))
    run, processor = store(database, "Refund my parcel"), judging()
    wait_for(lambda: llm.requests and get(database, run).searchable_summary)
    rows(database, "DELETE FROM otel_traj.search_words")
    asking = threading.Thread(target=processor.process, args=(ORG, run))
    asking.start()
    wait_for(lambda: rows(database, "SELECT 1 FROM otel_traj.search_words"))
    gate.set()
    asking.join()
    assert (get(database, run).processing.state, len(llm.requests)) == ("done", 1)


def test_a_stopped_worker_hands_its_run_on(database, judging, llm):
    llm.script(after(llm.gate(), verdict()))
    run, first = store(database, "Refund my parcel"), judging(concurrency=1)
    wait_for(lambda: llm.requests)
    first.stop()
    assert rows(database, "SELECT holder FROM otel_traj.judge_queue") == [(None,)]
    assert judging(concurrency=1).drain(60)
    assert get(database, run).judge_score == 0.9


def test_the_writer_judges_and_its_own_calls_are_not_captured(database, database_url, llm, openai_client, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_JUDGE_MODEL", "judge")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{llm.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-sdk")
    llm.script(reply("Refunded."), verdict())
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    provider.add_span_processor(otel_traj.TrajectorySpanProcessor(otel_traj.TrajectoryWriter(database_url)))
    otel_traj.instrument(tracer_provider=provider)
    try:
        with otel_traj.run(agent_id="support", task="Refund my parcel") as run:
            openai_client.chat.completions.create(model="agent", messages=[{"role": "user", "content": "Refund it"}])
            run.metric("hidden_metric", 1)
            run.reward(0.4242)
        provider.force_flush()
        wait_for(lambda: get(database, run.trajectory_id).processing.state == "done")
    finally:
        otel_traj.uninstrument()
        provider.shutdown()
    assert (get(database, run.trajectory_id).judge_score, get(database, run.trajectory_id).reward) == (0.9, 0.4242)
    assert llm.requests[1].headers["authorization"] == "Bearer sk-of-the-sdk"
    assert not any(secret in llm.requests[1].body for secret in (b"0.4242", b"hidden_metric"))
    assert {span.attributes.get("gen_ai.request.model") for span in spans.get_finished_spans()} == {"agent", None}


def test_a_judge_of_ones_own_gets_nothing_of_openais(database, make_processor, judge_env, llm, monkeypatch):
    private = dict.fromkeys(("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"), "private")
    private["OPENAI_CUSTOM_HEADERS"] = "X-Gateway-Key: private\nAuthorization: Bearer private"
    for name, value in (judge_env | private).items():
        monkeypatch.setenv(name, value)
    run = store(database, "Refund my parcel")
    make_processor(configured_embedder()).process(ORG, run)
    monkeypatch.setenv("OTEL_TRAJ_JUDGE_API_KEY", "own")
    make_processor(configured_embedder()).process(ORG, run)
    assert "private" not in str([request.headers for request in llm.requests])
    assert [request.headers["authorization"] for request in llm.requests] == ["Bearer none", "Bearer own"]
