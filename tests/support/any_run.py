"""Varied runs for property tests."""

import json

from hypothesis import strategies as st

from support.interchange import trajectory_of
from support.spans import Tracing, assistant, call, result, system, user


def _converse(draw, tracing, depth):
    words = st.sampled_from(["yes", "no", "é\0\n", '{"a":1}'])
    history = [system(f"level {depth}"), *draw(st.sampled_from([[], [user("hi"), assistant("hello")]])), user("go")]
    for _ in range(draw(st.integers(1, 4 - depth))):
        ids = draw(st.lists(st.sampled_from([f"{depth}a", f"{depth}b", None]), max_size=2))
        calls = [call(call_id, n=number) for number, call_id in enumerate(ids)]
        if calls and draw(st.integers(0, 4)) == 4:
            calls[0]["arguments"] = draw(st.sampled_from(['{"n":0}', '{"cut": ', "[1]"]))
        text = draw(st.none() | words) if calls else draw(words)
        reply = assistant(text, *calls, reasoning=draw(st.none() | words))
        if draw(st.integers(0, 7)) == 7:
            tracing.chat(history, None, error="500")
            continue
        tracing.chat(history, reply, tokens=draw(st.none() | st.tuples(st.integers(0, 999), st.integers(0, 99))))
        history = [*history, draw(st.sampled_from([reply, assistant(text, *calls)]))]
        for asked in calls:
            found, error = draw(words), draw(st.sampled_from([None, None, "broke"]))
            with tracing.tool(asked["id"], result=found, error=error):
                if asked["id"] and depth < 2 and draw(st.integers(0, 3)) == 3:
                    with tracing.agent(f"helper-{depth}"):
                        _converse(draw, tracing, depth + 1)
            history.append(result(asked["id"], found))
        history += [] if calls else [user(draw(words))]
        at = draw(st.integers(1, len(history) - 1))
        history[1:at] = draw(st.sampled_from([history[1:at], history[1:at], [], [user("summary")]]))


def any_run(draw):
    """Agents that delegate, fail, reuse or omit call ids, write bad arguments, and trim their history."""
    tracing = Tracing(scope="otel_traj")
    given = {"otel_traj.reward": draw(st.none() | st.floats(0, 1)), "otel_traj.run.attributes": json.dumps({"a": 1})}
    with tracing.agent(error=draw(st.sampled_from([None, None, "crashed"])), **given):
        _converse(draw, tracing, 0)
    return trajectory_of(tracing)
