"""Runs of many shapes, the same for the same seed, ids included."""

import random

from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator

from support.spans import Tracing, assistant, call, result, system, user

_GOODS = ["kettle", "lamp", "tent", "violin", "café table", "雨伞", "drone 🚁", "cable\x00reel"]


class _SeededIds(IdGenerator):
    def __init__(self, dice):
        self._dice = dice

    def generate_span_id(self):
        return self._dice.randrange(1, 2**64)

    def generate_trace_id(self):
        return self._dice.randrange(1, 2**128)


class VariedRuns:
    """Each shape is a method that makes one run, except `siblings`, which makes two."""

    SHAPES = ("agent", "delegating", "several_traces", "bare_loop", "no_agent", "failing", "siblings")

    def __init__(self, seed):
        self.count = 0
        self._dice = random.Random(seed)
        self._new = InMemorySpanExporter()
        self._tracing = Tracing(processor=SimpleSpanProcessor(self._new))
        self._tracing.provider.id_generator = _SeededIds(self._dice)

    def spans_of(self, shape):
        self._new.clear()
        getattr(self, f"_{shape}")()
        return list(self._new.get_finished_spans())

    def until(self, count, shapes=SHAPES):
        """Each shape's spans in turn, until there are that many runs."""
        while self.count < count:
            yield self.spans_of(self._dice.choice(shapes) if count - self.count > 1 else "agent")

    def _begin(self):
        self.count += 1
        return [system("Be brief."), user(f"Where is the {self._dice.choice(_GOODS)} of order {self.count}?")]

    def _steps(self, history, count, *, tool_spans=True, **attributes):
        for _ in range(count):
            call_id, found = f"call-{self._dice.getrandbits(48):x}", f"At depot {self._dice.randrange(1000)}."
            asks = assistant(None, call(call_id, order=self.count))
            self._tracing.chat(history, asks, tokens=(self._dice.randrange(50, 5000), 12), **attributes)
            if tool_spans:
                self._tracing.ran_tool(call_id, arguments={"order": self.count}, result=found, **attributes)
            history += [asks, result(call_id, found)]

    def _answer(self, history, **attributes):
        self._tracing.chat(history, assistant(f"It comes in {self._dice.randrange(2, 99)} hours."), **attributes)

    def _reward(self):
        return {"otel_traj.reward": self._dice.randrange(101) / 100}

    def _agent(self):
        history = self._begin()
        with self._tracing.agent(**self._reward(), **{"otel_traj.run.tags": ["orders"]}):
            self._steps(history, self._dice.randrange(6))
            self._answer(history)

    def _long(self):
        """Its prompts are staged as shared histories, of which other runs have the start."""
        history = [*self._begin(), user(self._dice.randbytes(2000).hex(" "))]
        history.insert(1, user("Keep to the handbook. " * 800))
        with self._tracing.agent():
            self._steps(history, self._dice.randrange(2, 8))
            self._answer(history)

    def _delegating(self):
        history, call_id = self._begin(), f"ask-{self.count}"
        asks = assistant(None, call(call_id, "ask_warehouse"))
        with self._tracing.agent():
            self._tracing.chat(history, asks)
            with self._tracing.tool(call_id, "ask_warehouse", result="Found."), self._tracing.agent("warehouse"):
                inner = [user(f"Find order {self.count}.")]
                self._steps(inner, self._dice.randrange(1, 3))
                self._answer(inner)
            self._answer([*history, asks, result(call_id, "Found.")])

    def _several_traces(self):
        """The run, a part of it that lost its context, and a later reward."""
        history, stamp = self._begin(), {"otel_traj.run.id": f"run-{self._dice.getrandbits(64):x}"}
        with self._tracing.agent(**stamp):
            self._steps(history, self._dice.randrange(1, 3), **stamp)
        self._answer(history, **stamp)
        with self._tracing.span("reward", stamp | self._reward()):
            pass

    def _bare_loop(self):
        """Each call is a trace, and only their histories join them."""
        history = self._begin()
        self._steps(history, self._dice.randrange(1, 4), tool_spans=False)
        self._answer(history)

    def _no_agent(self):
        history = self._begin()
        with self._tracing.span("POST /ask"):
            self._steps(history, 1)
            self._answer(history)

    def _failing(self):
        history = self._begin()
        with self._tracing.agent(error="The model is overloaded."):
            self._steps(history, 1)
            self._tracing.chat(history, None, error="The model is overloaded.")

    def _siblings(self):
        with self._tracing.span("batch"):
            self._agent()
            self._delegating()
