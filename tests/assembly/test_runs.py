"""What a run is, and how it ended."""

import pytest

from support.spans import SECOND, Tracing, assistant, call, documents, result, said, system, user

STAMP = {"otel_traj.run.id": "run-1"}


def metadata(document):
    return document["data"]["metadata"]


def test_an_agent_span_with_its_subtree_is_a_run(tracing):
    with tracing.agent("support", **{"gen_ai.conversation.id": "talk-1", "gen_ai.usage.input_tokens": 999}):
        tracing.tool_loop()
    document = tracing.document()
    assert (document["agent_id"], document["task"]) == ("support", "Where is order 7?")
    assert [said(turn) for turn in document["data"]["turns"]] == [
        ["system: Be brief.", "user: Where is order 7?", "assistant: [c1]", "tool: shipped"],
        ["assistant: It has shipped."],
    ]
    assert metadata(document) | {"trace_ids": None} == {
        "start_time": "2026-09-21T14:13:21.000000Z",
        "end_time": "2026-09-21T14:13:26.000000Z",
        "duration_ns": 5 * SECOND,
        "status": "completed",
        "stop_reason": "end_turn",
        "step_count": 2,
        "message_count": 5,
        "tools_used": ["lookup"],
        "models": ["model-1"],
        "run_type": "agent",
        "input_tokens": 200,
        "output_tokens": 20,
        "total_tokens": 220,
        "error": None,
        "conversation_id": "talk-1",
        "user_id": None,
        "group": None,
        "trace_ids": None,
        "metrics": {},
        "attributes": {},
        "recalled_ids": [],
        "gaps": [],
    }
    assert (document["data"]["outcome"]["type"], document["data"]["outcome"]["confidence"]) == ("success", 0.8)


def test_sibling_agents_in_one_trace_are_two_runs(tracing):
    with tracing.span():
        for name in ("first", "second"):
            with tracing.agent(name):
                tracing.tool_loop()
    assert [(d["agent_id"], metadata(d)["step_count"]) for d in tracing.documents()] == [("first", 2), ("second", 2)]


def test_the_calls_of_a_trace_without_an_agent_are_a_run_of_its_service(tracing):
    with tracing.span():
        tracing.tool_loop()
    assert (tracing.document()["agent_id"], metadata(tracing.document())["run_type"]) == ("shop", "trace")


def test_a_stamped_run_spans_traces_and_outranks_an_agent_around_it(tracing):
    tracing.chat([user("one")], assistant("1"), **STAMP)
    with tracing.agent("framework"), tracing.agent("mine", **STAMP, **{"otel_traj.run.task": "Count"}):
        tracing.chat([user("one"), assistant("1"), user("two")], assistant("2"), **STAMP)
    document = tracing.document()
    assert (document["agent_id"], document["task"], document["data"]["run_id"]) == ("mine", "Count", "run-1")
    assert len(metadata(document)["trace_ids"]) == 2


def test_a_trace_without_a_model_call_makes_nothing(tracing):
    with tracing.agent():
        tracing.ran_tool("c1")
    assert tracing.documents() == []


def test_a_run_keeps_its_id_when_its_root_arrives(tracing):
    with tracing.agent():
        tracing.tool_loop()
    [early], [whole] = documents(tracing.spans[:1]), tracing.documents()
    assert early["id"] == whole["id"]
    assert (metadata(early)["status"], early["data"]["outcome"]["type"]) == ("incomplete", "unknown")
    assert "no_root" in metadata(early)["gaps"]


def test_a_span_whose_parent_is_remote_counts_as_a_root(tracing):
    with Tracing("gateway").span() as caller, tracing.under(caller, remote=True), tracing.span():
        tracing.tool_loop()
    assert metadata(tracing.document())["status"] == "completed"


def test_a_failed_last_call_fails_the_run_whatever_its_root_says(tracing):
    with tracing.agent():
        tracing.chat([user("hi")], None, error="overloaded")
    data = tracing.document()["data"]
    assert (data["metadata"]["status"], data["metadata"]["error"]["message"]) == ("failed", "overloaded")
    assert (data["metadata"]["input_tokens"], data["metadata"]["total_tokens"]) == (None, None)
    assert (data["outcome"]["type"], data["outcome"]["confidence"]) == ("failure", 0.9)


def test_errors_that_the_run_got_over_do_not_fail_it(tracing):
    asks = assistant(None, call("c1"))
    with tracing.agent():
        tracing.chat([user("hi")], None, error="overloaded")
        tracing.chat([user("hi")], asks)
        tracing.ran_tool("c1", error="no such order")
        tracing.chat([user("hi"), asks, result("c1", "Error")], assistant("Sorry."))
    data = tracing.document()["data"]
    assert (data["metadata"]["status"], data["metadata"]["models"]) == ("completed", ["model-1"])
    assert [said(turn) for turn in data["turns"]] == [
        ["user: hi"],
        ["assistant: [c1]", "tool: Error"],
        ["assistant: Sorry."],
    ]
    assert data["turns"][1]["messages"][1]["is_error"] is True


@pytest.mark.parametrize(
    ("root", "finish", "status", "outcome"),
    [
        ({}, "length", "completed", ("partial_success", 0.5)),
        ({}, "content_filter", "completed", ("unknown", 0.5)),
        ({}, "stop", "completed", ("success", 0.75)),
        ({"otel_traj.run.stop_reason": "max_steps"}, "stop", "completed", ("partial_success", 0.5)),
        ({"otel_traj.cancelled": True}, "stop", "cancelled", ("failure", 0.8)),
        ({"error.type": "asyncio.CancelledError"}, "stop", "cancelled", ("failure", 0.8)),
        ({"error.type": "ValueError"}, "stop", "failed", ("failure", 0.9)),
        ({"error.type": "TimeoutError"}, "stop", "failed", ("partial_success", 0.5)),
    ],
)
def test_outcome_follows_the_ending(tracing, root, finish, status, outcome):
    with tracing.agent(**root):
        tracing.chat([user("hi")], assistant("Hello"), finish=finish)
    data = tracing.document()["data"]
    assert data["metadata"]["status"] == status
    assert (data["outcome"]["type"], data["outcome"]["confidence"]) == outcome


def test_what_the_telemetry_lacks_is_null_and_named(tracing):
    with tracing.agent():
        tracing.chat(None, None, tokens=None, finish="tool_calls")
        tracing.ran_tool("c1")
        tracing.chat(None, None, tokens=(7, 3))
    document = tracing.document()
    assert document["task"] is None
    assert [(t["input_tokens"], t["fidelity"]) for t in document["data"]["turns"]] == [
        (None, "reconstructed"),
        (7, "reconstructed"),
    ]
    assert (metadata(document)["total_tokens"], metadata(document)["tools_used"]) == (10, ["lookup"])
    assert metadata(document)["gaps"] == ["no_content", "no_usage"]


def test_the_latest_reward_holds(tracing):
    with tracing.agent(**STAMP, **{"otel_traj.reward": 0.9}):
        tracing.tool_loop(**STAMP)
    for late in ({"otel_traj.reward": 0.25}, {"otel_traj.metric.cost": 3}, {"otel_traj.reward": float("nan")}):
        with tracing.span("reward", STAMP | late):
            pass
    document = tracing.document()
    assert (document["reward"], document["outcome_score"], document["score_source"]) == (0.25, 0.25, "reward")
    assert metadata(document)["metrics"] == {"cost": 3.0}
    assert len(metadata(document)["trace_ids"]) == 1


@pytest.mark.parametrize(("declared", "score"), [("", 1.0), ("-10,10", 0.75)])
def test_a_reward_is_mapped_from_its_declared_range(tracing, monkeypatch, declared, score):
    monkeypatch.setenv("OTEL_TRAJ_REWARD_RANGE", declared)
    with tracing.agent(**{"otel_traj.reward": 5}):
        tracing.tool_loop()
    assert (tracing.document()["reward"], tracing.document()["outcome_score"]) == (5, score)


class TestBareCalls:
    def test_a_loop_is_one_run(self, tracing):
        tracing.tool_loop()
        found = metadata(tracing.document())
        assert (found["step_count"], len(found["trace_ids"]), found["status"]) == (2, 2, "completed")

    def test_identical_loops_side_by_side_stay_apart(self, tracing):
        history, asks = [user("hi")], assistant(None, call("same-id"))
        for _ in range(5):
            tracing.chat(history, asks)
        for _ in range(5):
            tracing.chat([*history, asks, result("same-id", "ok")], assistant("Done."))
        assert [metadata(d)["step_count"] for d in tracing.documents()] == [2] * 5

    def test_a_reply_without_tools_ends_the_run(self, tracing):
        tracing.chat([system("s"), user("one")], assistant("1"))
        tracing.chat([system("s"), user("one"), assistant("1"), user("two")], assistant("2"))
        _, second = tracing.documents()
        assert second["task"] == "two"
        assert said(second["data"]["turns"][0]) == [
            "system: s",
            "user (context): one",
            "assistant (context): 1",
            "user: two",
            "assistant: 2",
        ]

    @pytest.mark.parametrize(("service", "pause_s"), [("other", 0), ("shop", 3600)])
    def test_another_service_or_a_long_pause_does_not_join(self, tracing, service, pause_s):
        asks, later = assistant(None, call("c1")), Tracing(service)
        tracing.chat([user("hi")], asks)
        later.now = tracing.now + pause_s * SECOND
        later.chat([user("hi"), asks, result("c1", "ok")], assistant("Done."))
        assert [metadata(d)["status"] for d in documents(tracing.spans, later.spans)] == ["incomplete", "completed"]


class TestOneCallInSeveralSpans:
    def test_a_wrapper_and_the_call_inside_it_count_once(self, tracing):
        with tracing.agent(), tracing.chatting([user("hi")], assistant("Hello"), **{"gen_ai.response.id": None}):
            tracing.chat(None, None, scope="sdk")
        [turn] = tracing.document()["data"]["turns"]
        assert (said(turn), turn["input_tokens"]) == (["user: hi", "assistant: Hello"], 100)

    def test_a_server_that_repeats_its_response_id_loses_no_call(self, tracing):
        with tracing.agent():
            tracing.tool_loop(**{"gen_ai.response.id": "always"})
        assert metadata(tracing.document())["step_count"] == 2

    def test_http_retries_are_one_turn(self, tracing):
        with tracing.agent():
            tracing.chat([user("hi")], None, error="500")
            tracing.chat([user("hi")], None, error="500", **{"http.request.resend_count": 1})
            tracing.chat([user("hi")], assistant("Hello"), **{"http.request.resend_count": 2})
        [turn] = tracing.document()["data"]["turns"]
        assert (turn["attempts"], turn["error"], turn["duration_ns"]) == (3, None, 5 * SECOND)


class TestThreads:
    ASKS = assistant(None, call("ask", "research"))

    def threads(self, tracing):
        return [(t["agent"], t["thread"], t["parent_tool_call_id"]) for t in tracing.document()["data"]["turns"]]

    def delegate(self, tracing, sub_agent):
        with tracing.agent("lead"):
            tracing.chat([user("Plan")], self.ASKS)
            sub_agent()
            tracing.chat([user("Plan"), self.ASKS, result("ask", "It has shipped.")], assistant("Done."))

    def test_calls_under_a_tool_are_a_sub_agent(self, tracing):
        def sub_agent():
            with tracing.tool(name="research"), tracing.agent("helper"):
                tracing.tool_loop()

        self.delegate(tracing, sub_agent)
        assert self.threads(tracing) == [
            ("lead", "main", None),
            *[("helper", "sub-1", "ask")] * 2,
            ("lead", "main", None),
        ]
        assert (tracing.document()["task"], metadata(tracing.document())["input_tokens"]) == ("Plan", 400)

    def test_an_untraced_sub_agent_is_told_by_its_history(self, tracing):
        self.delegate(tracing, tracing.tool_loop)
        assert self.threads(tracing) == [
            ("lead", "main", None),
            *[("lead", "sub-1", "ask")] * 2,
            ("lead", "main", None),
        ]
        assert not any(turn["history_rewritten"] for turn in tracing.document()["data"]["turns"])

    def test_a_sub_agent_on_a_wrong_clock_keeps_its_place(self, tracing):
        remote = Tracing("elsewhere")
        remote.now -= 3600 * SECOND

        def sub_agent():
            with tracing.tool("ask", "research") as tool, remote.under(tool, remote=True), remote.agent("helper"):
                remote.tool_loop()
                tracing.now += 10 * SECOND

        self.delegate(tracing, sub_agent)
        [document] = documents(tracing.spans, remote.spans)
        assert [turn["agent"] for turn in document["data"]["turns"]] == ["lead", "helper", "helper", "lead"]
        assert metadata(document)["duration_ns"] < 60 * SECOND

    def test_a_handoff_goes_on_in_the_same_thread(self, tracing):
        hands_over = assistant(None, call("h", "transfer"))
        with tracing.agent("workflow"):
            with tracing.agent("router"):
                tracing.chat([system("Route."), user("hi")], hands_over)
            with tracing.agent("expert"):
                tracing.chat([system("Answer."), user("hi"), hands_over, result("h", "ok")], assistant("Hello"))
        assert self.threads(tracing) == [("router", "main", None), ("expert", "main", None)]
        assert said(tracing.document()["data"]["turns"][1]) == ["system: Answer.", "assistant: Hello"]
