"""The mechanism behind the table of entry points, on a small framework of our own."""

import asyncio
import contextvars
import copy
import importlib
import inspect
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_traj
from otel_traj.capture import frameworks, guard
from otel_traj.capture.frameworks.hooks import FINISHED, INTERRUPTED, STEP_LIMIT, Note, Run, Tool, hand_off
from otel_traj.capture.startup import sitecustomize
from otel_traj.document import read_data
from otel_traj.pipeline import convert_spans
from otel_traj.recall.tool import current_agent
from support.llm_openai import reply, tool_call
from support.waiting import wait_for

SOURCE = """
import asyncio, contextlib

class Pause(Exception): ...

class Base:
    def inherited(self, task, work): return work()

class Agent(Base):
    def __init__(self, name): self.name = name
    def run(self, task, work): return work()
    def twice(self, task, work): return self.run(task, work)
    async def arun(self, task, work): return work()
    def stream(self, task, work):
        yield "begun"
        yield work()
        yield "after"
    async def astream(self, task, work):
        yield work()
    def later(self, task, work): return (work() for _ in "1")
    def alater(self, task, work): return asyncio.to_thread(work)
    def background(self, task, work): return asyncio.ensure_future(asyncio.to_thread(work))
    @contextlib.contextmanager
    def session(self, task): yield
    @classmethod
    def once(cls, task, work): return work()
    def give_up(self): ...
    def pass_to(self, other): ...
    def use(self, name, function):
        try: return self.call(name, function)
        except Exception: return "It went wrong."
    def call(self, name, function): return function()
"""
METHODS = ["run", "twice", "arun", "stream", "astream", "later", "alater", "session", "once", "inherited"]


def table(module):
    labels = {"name": lambda call: getattr(call.self, "name", "class"), "task": lambda call: call["task"]}
    endings = {
        "yielded": lambda call, item: FINISHED if item == "done" else None,
        "raised": lambda call, error: INTERRUPTED if type(error).__name__ == "Pause" else None,
    }
    return [
        Run(f"{module}:Gone.run"),
        Run(f"{module}:Agent.gone"),
        *(Run(f"{module}:Agent.{method}", **labels, **endings) for method in METHODS),
        Run(f"{module}:Agent.background", **labels, until=lambda call, task: task),
        Note(f"{module}:Agent.give_up", called=lambda call: STEP_LIMIT),
        Note(f"{module}:Agent.pass_to", called=lambda call: hand_off(call["other"])),
        *(Tool(f"{module}:Agent.{method}", name=lambda call: call["name"]) for method in ("use", "call")),
    ]


@pytest.fixture
def name(tmp_path, monkeypatch):
    name = f"framework_{uuid.uuid4().hex}"
    (tmp_path / f"{name}.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield name
    sys.modules.pop(name, None)


@pytest.fixture
def framework(name, captured):
    frameworks.patch(table(name))
    return importlib.import_module(name)


@pytest.fixture
def ask(llm, openai_client):
    def ask(*messages, answer=None):
        llm.script(answer or reply("Fine."))
        prompt = [{"role": "user", "content": f"Prompt {uuid.uuid4()}"}]
        return openai_client.chat.completions.create(model="m", messages=messages or prompt)

    return ask


@pytest.fixture
def work(ask):
    return lambda: ask() and ask() and "done"


def runs(captured):
    found = [(run, read_data(run.data)) for run in convert_spans(captured.spans)]
    return [
        (run.agent_id, run.task, [(t.agent, t.thread == "main") for t in data.turns], data.metadata.status)
        for run, data in found
    ]


def data_of(captured):
    (run,) = convert_spans(captured.spans)
    return read_data(run.data)


async def awaited(start):
    return await start()


async def listed(items):
    return [item async for item in items]


def in_session(agent, work):
    with agent.session("Go"):
        return work()


ENTRIES = {
    "function": lambda agent, work: agent.run("Go", work),
    "one entry through another": lambda agent, work: agent.twice(task="Go", work=work),
    "inherited": lambda agent, work: agent.inherited("Go", work),
    "coroutine": lambda agent, work: asyncio.run(agent.arun("Go", work)),
    "generator": lambda agent, work: list(agent.stream("Go", work))[1],
    "async generator": lambda agent, work: asyncio.run(listed(agent.astream("Go", work)))[0],
    "returned generator": lambda agent, work: list(agent.later("Go", work))[0],  # noqa: RUF015
    "returned coroutine": lambda agent, work: asyncio.run(agent.alater("Go", work)),
    "task": lambda agent, work: asyncio.run(awaited(lambda: agent.background("Go", work))),
    "context manager": in_session,
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_an_invocation_is_one_run(framework, work, ask, captured, entry):
    assert ENTRIES[entry](framework.Agent("ann"), work) == "done"
    assert runs(captured) == [("ann", "Go", [("ann", True)] * 2, "completed")]
    assert sum(span.name.startswith("invoke_agent") for span in captured.spans) == 1
    ask()
    assert len(runs(captured)) == 2


def test_an_invocation_without_a_model_call_leaves_no_run(framework, captured):
    assert framework.Agent.once("Go", lambda: 1) == 1
    framework.Agent("ann").later("Never read", None)
    assert runs(captured) == []


def test_streams_side_by_side_stay_apart_and_lazy(framework, work, llm, captured):
    streams = [framework.Agent(name).stream(name, work) for name in ("ann", "bob")]
    assert [next(stream) for stream in streams] == ["begun"] * 2
    assert llm.requests == []
    list(zip(*streams, strict=True))
    assert runs(captured) == [(name, name, [(name, True)] * 2, "completed") for name in ("ann", "bob")]


@pytest.mark.parametrize(("last_item", "status"), [("done", "completed"), ("more", "cancelled")])
def test_a_consumer_that_stops_reading(framework, ask, captured, last_item, status):
    stream = framework.Agent("ann").stream("Go", lambda: ask() and last_item)
    assert last_item in stream
    stream.close()
    assert data_of(captured).metadata.status == status


def test_a_stream_that_is_left_at_its_answer_as_the_event_loop_ends(framework, work, captured):
    async def main():
        async for _ in framework.Agent("ann").astream("Go", work):
            break

    asyncio.run(main())
    assert data_of(captured).metadata.status == "completed"


def test_a_quick_agent_beside_a_slow_one_is_no_hand_off(framework, ask, llm, captured):
    slow_may_end = llm.gate()

    def slow(request):
        slow_may_end.wait()
        return reply("Slow.")(request)

    def quick(request):
        pool.submit(context.run, framework.Agent("cy").run, "Go", lambda: ask(answer=slow))
        wait_for(lambda: len(llm.requests) == 2)
        return reply("Quick.")(request)

    def team():
        nonlocal context
        context = contextvars.copy_context()
        framework.Agent("bob").run("Go", lambda: ask(answer=quick))
        threading.Timer(0.2, slow_may_end.set).start()
        pool.shutdown()

    context, pool = None, ThreadPoolExecutor()
    framework.Agent("ann").run("Go", team)
    assert runs(captured) == [("ann", "Go", [("bob", False), ("cy", False)], "completed")]


def test_inside_the_users_run_it_is_that_run(framework, work, captured):
    with otel_traj.run(agent_id="mine"):
        framework.Agent("ann").run("Go", work)
        bob = framework.Agent("bob")
        bob.run("Go on", lambda: work() and bob.give_up())
    assert runs(captured) == [("mine", "Go", [("ann", True)] * 2 + [("bob", True)] * 2, "completed")]
    assert data_of(captured).metadata.stop_reason == "max_steps"


def test_a_nameless_workflow_is_stored_and_searched_as_its_first_agent(framework, work, captured):
    ann = framework.Agent("ann")
    searched = framework.Agent(None).run(
        None, lambda: ann.run("Go", lambda: work() and ann.use("search", current_agent))
    )
    assert (searched, runs(captured)) == ("ann", [("ann", "Go", [("ann", True)] * 2, "completed")])


def test_a_run_that_is_under_way_keeps_its_own_task(framework, ask, captured):
    with otel_traj.run():
        ask({"role": "user", "content": "Mine"})
        framework.Agent("ann").run("A part of it", ask)
    assert [(agent == "ann", task) for agent, task, *_ in runs(captured)] == [(False, "Mine")]


def test_without_content_no_text_is_recorded(name, ask):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    otel_traj.instrument(tracer_provider=provider, capture_content=False)
    frameworks.patch(table(name))
    ann = importlib.import_module(name).Agent("ann")
    with otel_traj.run():
        ann.run("secret", lambda: (ask(), ann.use("echo", lambda: "secret"), ann.use("fail", lambda: {}["secret"])))
    otel_traj.uninstrument()
    spans = [span.to_json() for span in exporter.get_finished_spans()]
    assert (len(spans), [span for span in spans if "secret" in span]) == (5, [])


def test_a_sub_agent_and_a_hand_off(framework, ask, captured):
    ann = framework.Agent("ann")
    ann.run("Go", lambda: (ask(), framework.Agent("bob").run("Help", ask), ask(), ann.pass_to("cy"), ask()))
    assert runs(captured) == [("ann", "Go", [("ann", True), ("bob", False), ("ann", True), ("cy", True)], "completed")]


@pytest.mark.parametrize(
    ("kind", "ending"), [("KeyError", ("failed", "error")), ("Pause", ("incomplete", "interrupted"))]
)
def test_an_exception_passes_and_ends_the_run(framework, ask, captured, kind, ending):
    error = getattr(framework, kind, KeyError)("no")

    def fail():
        ask()
        raise error

    with pytest.raises(type(error)) as raised:
        framework.Agent("ann").run("Go", fail)
    metadata = data_of(captured).metadata
    assert (raised.value, (metadata.status, metadata.stop_reason)) == (error, ending)


def test_a_tool_error_that_the_framework_turns_into_text(framework, ask, captured):
    ann, call = framework.Agent("ann"), tool_call("c1", "divide", "{}")
    messages = [{"role": "user", "content": "Go"}, {"role": "assistant", "tool_calls": [call]}]

    def work():
        ask(messages[0], answer=reply(tool_calls=[call]))
        told = ann.use("divide", otel_traj.tool(lambda: 1 / 0, name="divide"))
        ask(*messages, {"role": "tool", "tool_call_id": "c1", "content": told})

    ann.run("Go", work)
    result = data_of(captured).turns[0].messages[-1]
    assert (result.text, result.is_error) == ("It went wrong.", True)
    (span,) = [span for span in captured.spans if span.name == "execute_tool divide"]
    assert span.attributes["error.type"] == "ZeroDivisionError"


def test_an_opt_out_covers_an_invocation(framework, work, captured):
    with otel_traj.run(capture=False):
        framework.Agent("ann").run("Go", work)
    assert not captured.spans


def test_a_reader_that_raises_costs_only_its_label(name, work, captured, caplog):
    frameworks.patch([Run(f"{name}:Agent.run", name=lambda call: call.self.gone, task=lambda call: call["task"])])
    with guard.strict(False):
        assert importlib.import_module(name).Agent("ann").run("Go", work) == "done"
    assert [run[1:] for run in runs(captured)] == [("Go", [(None, True)] * 2, "completed")]
    assert "Your program is not affected" in caplog.text


def test_a_framework_that_was_imported_first_looks_the_same_and_is_restored(name, work, captured):
    agent = importlib.import_module(name).Agent
    kinds = (inspect.signature, inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    before, looks = dict(vars(agent)), [kind(getattr(agent, method)) for method in METHODS for kind in kinds]
    frameworks.patch(table(name))
    assert [kind(getattr(agent, method)) for method in METHODS for kind in kinds] == looks
    copy.deepcopy(agent("ann").run)("Go", work)
    assert [run[:2] for run in runs(captured)] == [("ann", "Go")]
    otel_traj.uninstrument()
    assert {key: value for key, value in vars(agent).items() if key != "__slotnames__"} == before


def test_capture_that_starts_while_the_framework_is_being_imported(name, tmp_path, work, captured, monkeypatch):
    monkeypatch.setattr(sys, "start_capture", lambda: frameworks.patch(table(name)), raising=False)
    (tmp_path / f"{name}.py").write_text(f"import sys; sys.start_capture()\n{SOURCE}")
    framework = importlib.import_module(name)
    framework.Agent("ann").run("Go", work)
    assert [run[:2] for run in runs(captured)] == [("ann", "Go")]
    assert type(framework.__spec__) is importlib.machinery.ModuleSpec


@pytest.mark.parametrize("name_of_workflow", ["team", None])
def test_a_service_name_that_the_user_set_stays_the_agent_id(name, work, monkeypatch, name_of_workflow):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    otel_traj.instrument(tracer_provider=provider)
    frameworks.patch(table(name))
    agent = importlib.import_module(name).Agent
    searched = agent(name_of_workflow).run("Go", lambda: agent("ann").run("Go", lambda: work() and current_agent()))
    otel_traj.uninstrument()
    (run,) = convert_spans(exporter.get_finished_spans())
    assert (searched, run.agent_id, [turn["agent"] for turn in run.data["turns"]]) == ("shop", "shop", ["ann"] * 2)


def test_agents_that_take_turns_share_the_main_thread(framework, ask, captured):
    first = {"role": "user", "content": "Write."}
    again = [first, {"role": "assistant", "content": "Draft."}, {"role": "user", "content": "Shorter."}]

    def team():
        framework.Agent("ann").run(None, lambda: ask(first, answer=reply("Draft.")))
        framework.Agent("bob").run(None, ask)
        framework.Agent("ann").run(None, lambda: ask(*again))

    framework.Agent("team").run("Go", team)
    assert runs(captured) == [("team", "Go", [("ann", True), ("bob", True), ("ann", True)], "completed")]
    assert [message.text for message in data_of(captured).turns[2].messages] == ["Shorter.", "Fine."]


def test_every_framework_starts_capture_under_otel_traj_run():
    """sitecustomize.py may import nothing of ours, so it has a list of its own."""
    hooks = (*frameworks.orchestrators.HOOKS, *frameworks.agent_sdks.HOOKS, *frameworks.toolkits.HOOKS)
    hooked = {hook.target.replace(":", ".").partition(".")[0] for hook in hooks}
    # LangGraph and LlamaIndex import these.
    hooked -= {"langchain_core", "workflows"}
    assert hooked == {name.partition(".")[0] for name in sitecustomize._FRAMEWORKS}
