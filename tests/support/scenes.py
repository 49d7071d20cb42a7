"""A pool of spans with every kind of run in it."""

from hypothesis import strategies as st

from support.spans import Tracing, assistant, call, result, user


def play_every_kind_of_run(tracing):
    asks = assistant("Asking.", call("ask", "research", topic="orders"))
    with tracing.span("POST /chat"):
        with tracing.agent("lead", **{"otel_traj.reward": 0.5}):
            tracing.chat([user("Plan \0 my day")], asks)
            with tracing.tool("ask", "research"), tracing.span("queue"), tracing.agent("helper"):
                tracing.tool_loop("Research")
            tracing.chat([user("Plan \0 my day"), asks, result("ask", "It has shipped.")], assistant("Done."))
        with tracing.agent("second"), tracing.chatting([user("hi")], assistant("Hello"), **{"gen_ai.response.id": "r"}):
            tracing.chat(None, None, scope="sdk", **{"gen_ai.response.id": "r"})
    with tracing.span("job", error="gave up"):
        tracing.chat([user("fail")], None, error="500")
    stamp = {"otel_traj.run.id": f"run-{tracing.spans[0].context.trace_id}"}
    tracing.chat([user("one")], assistant("1"), **stamp)
    with tracing.agent("stamped", **stamp, **{"otel_traj.run.tags": ["nightly"]}):
        tracing.chat([user("one"), assistant("1"), user("two")], assistant("2"), **stamp)
    with tracing.span("reward", stamp | {"otel_traj.reward": 1}):
        pass
    for _ in range(2):
        tracing.tool_loop("Bare loop", call_id=f"c-{stamp['otel_traj.run.id']}")
    with tracing.span("GET /health"):
        pass
    return tracing.spans


RUN_COUNT = 6
SPAN_COUNT = len(play_every_kind_of_run(Tracing()))


@st.composite
def deliveries(draw):
    """Batches of indexes into the scene's spans: each span at least once, in any order."""
    indexes = list(range(SPAN_COUNT))
    order = draw(st.permutations(indexes + draw(st.lists(st.sampled_from(indexes), max_size=8))))
    cuts = sorted(draw(st.sets(st.integers(1, len(order) - 1), max_size=8)))
    return [order[start:end] for start, end in zip([0, *cuts], [*cuts, len(order)], strict=True)]
