import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

import otel_traj
from otel_traj.capture import scope
from otel_traj.dialects import names
from support.agent_loop import Conversation, documents
from support.llm_openai import reply


def tasks(captured):
    """For each trajectory, its kind and the questions in it."""
    return [(data.metadata.run_type, [turn.messages[0].text for turn in data.turns]) for data in documents(captured)]


@pytest.fixture
def ask(llm, openai_client):
    llm.default = reply("Done.")
    return lambda question: Conversation(question).finish(openai_client)


def test_a_pools_job_belongs_to_the_run_that_submitted_it(ask, captured):
    with ThreadPoolExecutor(1) as pool:
        for question in ("a", "b"):
            with otel_traj.run():
                assert pool.submit(ask, question=question).result() == "Done."
                assert pool.submit(trace.get_current_span).result() is trace.INVALID_SPAN
        pool.submit(ask, "c").result()
    assert tasks(captured) == [("explicit", ["a"]), ("explicit", ["b"]), ("inferred", ["c"])]
    assert [span.parent for span in captured.named("chat")] == [s.context for s in captured.named("invoke_agent")]


def test_a_thread_belongs_to_its_run_while_that_lasts(ask, captured):
    asked, run_is_over = threading.Event(), threading.Event()

    def work():
        ask("during")
        asked.set()
        run_is_over.wait(60)
        ask("after")

    with otel_traj.run():
        (thread := threading.Thread(target=work)).start()
        assert asked.wait(60)
    run_is_over.set()
    thread.join()
    assert tasks(captured) == [("explicit", ["during"]), ("inferred", ["after"])]


def test_a_daemon_thread_belongs_to_no_run(ask, captured):
    with otel_traj.run():
        (thread := threading.Thread(target=ask, args=("a",), daemon=True)).start()
        thread.join()
    assert tasks(captured) == [("inferred", ["a"])]


def test_a_generators_run_holds_its_work_and_not_its_consumers(ask, captured):
    @otel_traj.run()
    def agent():
        yield ask("first")
        yield ask("second")

    assert inspect.isgeneratorfunction(agent)
    for _ in agent():
        assert trace.get_current_span() is trace.INVALID_SPAN
        ask("outside")
    assert tasks(captured) == [("explicit", ["first", "second"]), *[("inferred", ["outside"])] * 2]


def test_a_generator_tool_passes_on_what_is_sent_thrown_and_returned(captured):
    @otel_traj.tool
    def echo():
        try:
            yield (yield "a")
        except KeyError:
            yield "c"
        return "end"

    echoes = echo()
    assert [next(echoes), echoes.send("b"), echoes.throw(KeyError())] == ["a", "b", "c"]
    with pytest.raises(StopIteration, match="end"):
        next(echoes)
    next(echoes := echo())
    echoes.close()
    whole, closed = captured.spans
    assert (whole.attributes[names.TOOL_RESULT], closed.attributes[names.CANCELLED]) == ("abc", True)


def test_an_async_generator_may_move_between_tasks_or_be_abandoned(ask, captured, caplog):
    tidied = []

    @otel_traj.run()
    async def agent(name):
        try:
            yield ask(f"{name} 1")
            yield ask(f"{name} 2")
        finally:
            await asyncio.sleep(0)
            tidied.append(name)

    whole, abandoned = agent("whole"), agent("abandoned")

    async def main():
        while await asyncio.ensure_future(anext(whole, None)):
            pass
        await anext(abandoned)

    asyncio.run(main())
    assert tasks(captured) == [("explicit", ["whole 1", "whole 2"]), ("explicit", ["abandoned 1"])]
    assert [data.metadata.status for data in documents(captured)] == ["completed", "cancelled"]
    assert (tidied, caplog.text) == (["whole", "abandoned"], "")


def test_a_run_is_recorded_where_thread_is_a_subclass_as_under_gevent(captured, monkeypatch):
    monkeypatch.setattr(scope, "_WRAPPERS", {(type("Thread", (threading.Thread,), {}), "start"): scope._start})
    with otel_traj.run():
        pass
    assert captured.only().name == "invoke_agent"
