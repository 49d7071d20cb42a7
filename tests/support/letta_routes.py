"""A recorded Letta run's spans, as the server, backfill and the client each report it."""

from contextlib import nullcontext

import pytest

import otel_traj
from otel_traj import pipeline
from otel_traj.letta.backfill import Backfill
from otel_traj.letta.progress import Progress
from otel_traj.letta.rest import Server
from otel_traj.otlp import Batch, read_sdk_spans
from otel_traj.otlp.answers import Rejection
from support import letta_native
from support.letta_server import LettaServer, edited, replay

ROUTES = ("native", "backfill", "client")


class Routes:
    """Each method gives a scenario's spans by one route, with the texts in `edits` replaced in what Letta says."""

    def __init__(self, captured, folder):
        self._captured, self._folder, self._sent = captured, folder, []
        self.edits = {}

    def native(self, scenario):
        return edited_spans(letta_native.native(scenario).spans, self.edits)

    def backfill(self, scenario):
        self._sent = []
        progress = Progress(self._folder / "progress.json", scenario, None, restart=True)
        with LettaServer(scenario, edits=self.edits) as letta:
            server = Server.at(letta.url, None)
            Backfill(server, self, progress, agent_id=None, report=lambda _: None, warn=pytest.fail).catch_up()
        return read_sdk_spans(self._sent).spans

    def send(self, spans):
        self._sent += spans
        return Rejection()

    def client(self, scenario, inside=None):
        before = len(self._captured.spans)
        with LettaServer(scenario, edits=self.edits) as letta:
            with inside or nullcontext():
                replay(letta.url, scenario)
            otel_traj.flush()
        return read_sdk_spans(self._captured.spans[before:]).spans


def edited_spans(spans, edits):
    for span in spans if edits else ():
        span.attributes = {name: edited(value, edits) for name, value in span.attributes.items()}
    return spans


def documents(*spans):
    return letta_native.documents(*(Batch(spans=list(some)) for some in spans))


def send(store, spans):
    store.assembler.stage(store.organization_id, pipeline.observe(Batch(spans=list(spans))))
    assert store.assembler.drain(60)


def runs_apart(spans):
    """A route's spans, trace by trace in time order."""
    traces = {}
    for span in sorted(spans, key=lambda span: span.start_ns):
        traces.setdefault(span.trace_id, []).append(span)
    return list(traces.values())
