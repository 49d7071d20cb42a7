"""Turns capture on and off."""

import atexit
import dataclasses
import functools
import importlib
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import wrapt
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, DEFAULT_ON, Sampler

from otel_traj import termination
from otel_traj.capture import frameworks, recorder, replaying, settings
from otel_traj.capture.command import Command
from otel_traj.capture.export import spool
from otel_traj.capture.export.delivery import EXIT_LIMIT_S, Delivery
from otel_traj.capture.export.destinations import choose_destination
from otel_traj.capture.guard import Guard, Patches, logger
from otel_traj.capture.http import agent_servers, aiohttp_client, dspy_transport, httpx_client, urllib3_client
from otel_traj.capture.http.calls import end_failed_run, end_open_calls
from otel_traj.capture.runs import opt_out, streaming
from otel_traj.capture.runs.inference import open_runs
from otel_traj.capture.scope import OUTSIDE_ANY_RUN, current_scope, unpatch_threads
from otel_traj.dialects import names
from otel_traj.errors import SetupError
from otel_traj.providers import repeats
from otel_traj.settings import drops_media

_ATTRIBUTES_NEEDED = 40
_PROVIDER_WAIT_S = 4.0
_HARMLESS_SAMPLERS: tuple[Sampler, ...] = (ALWAYS_ON, DEFAULT_ON)
# Clients are patched above any transport, mock or redirect.
_HTTPX = (("Client", "send", httpx_client.send), ("AsyncClient", "send", httpx_client.send_async))
# For each library: a class, its method, and our wrapper.
_WRAPPERS: dict[str, tuple[tuple[str, str, Callable[..., Any]], ...]] = {
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "aiohttp": (("ClientSession", "_request", aiohttp_client.request),),
    "dspy._vendor.lm15.transports": (
        ("StdlibTransport", "stream", dspy_transport.stream),
        ("StdlibAsyncTransport", "_do_stream", dspy_transport.stream_async),
    ),
    "requests": (("Session", "send", urllib3_client.send),),
    "urllib3": (
        ("HTTPResponse", "read", urllib3_client.read),
        ("HTTPResponse", "read1", urllib3_client.read1),
        ("HTTPResponse", "read_chunked", urllib3_client.read_chunked),
        ("HTTPResponse", "close", urllib3_client.close),
        ("HTTPResponse", "drain_conn", urllib3_client.close),
        ("HTTPConnectionPool", "urlopen", urllib3_client.urlopen),
        ("PoolManager", "urlopen", urllib3_client.urlopen),
    ),
}

_patches = Patches()
# The libraries that are patched when the application imports them.
_awaited: set[str] = set()


@dataclass
class _Installation:
    arguments: tuple[object, ...]
    provider: trace.TracerProvider
    joined: bool
    # The processors that we added. The export of a provider that we joined is left to the application.
    processors: list[SpanProcessor]
    turn_off_http_spans: Callable[[], None] | None
    recorder: recorder.Recorder
    # Repeats the call of instrument() that made it.
    repeat: Callable[[], None]


_installed: _Installation | None = None
# While a test is recorded, it gets all spans.
_recording: TracerProvider | None = None
_lock = threading.RLock()


def instrument(
    *,
    endpoint: str | None = None,
    tracer_provider: trace.TracerProvider | None = None,
    capture_content: bool | None = None,
    http_spans: bool = False,
    redact: bool | str | Iterable[str | re.Pattern[str]] | None = None,
) -> None:
    """Record every model call that goes through httpx, httpx2, aiohttp or urllib3, and every `run()` and `@tool`.

    letta-client's message calls are recorded as the runs that they start.

    Spans go to the base URL `endpoint`, else OTEL_TRAJ_URL, else where OTEL_EXPORTER_OTLP_* says, else port 6318 on
    this host. With `tracer_provider` they go to that provider's processors instead. `capture_content=False` leaves
    out all message text, which an endpoint from OTEL_EXPORTER_OTLP_* gets only if it is asked for.
    `http_spans=True` adds a transport span under each model call, and sends `traceparent`.
    `redact=True` removes secrets before spans leave this process; a list adds kinds such as "email", and compiled
    patterns. Calling it again changes nothing, unless the arguments or the OTEL_* settings differ.

    Raises SetupError for settings that cannot work.
    """
    global _installed
    if endpoint and tracer_provider is not None:
        raise SetupError("Give instrument() endpoint= or tracer_provider=, not both: a provider has its own exporters.")
    if settings.is_switched_off():
        return
    redact = list(redact) if isinstance(redact, Iterator) else redact
    repeat = functools.partial(
        instrument,
        endpoint=endpoint,
        tracer_provider=tracer_provider,
        capture_content=capture_content,
        http_spans=http_spans,
        redact=redact,
    )
    tracer_provider = _recording or tracer_provider
    exports = tracer_provider is None and _exports(endpoint)
    if capture_content is None:
        is_standard = exports and settings.standard_endpoint(endpoint) is not None
        capture_content = settings.allows_content(to_standard_endpoint=is_standard)
    redactor = None
    if redact := settings.redacts_in_process() if redact is None else redact:
        from otel_traj.capture import redacting

        redactor = redacting.redactor_for(redact)
    elif drops_media():
        from otel_traj.capture import redacting

        redactor = redacting.ONLY_MEDIA
    command = Command.from_environment(content=capture_content)
    arguments = (endpoint, tracer_provider, capture_content, http_spans, redactor, settings.snapshot())
    with _lock:
        if _installed is not None and _installed.arguments == arguments:
            _installed.repeat = repeat
            return
        joined = tracer_provider is not None
        processors = _processors(endpoint, exports)
        if tracer_provider is None:
            tracer_provider = _own_provider()
        else:
            _warn_of_damage(tracer_provider)
        tracer: recorder.SpanStarter = tracer_provider.get_tracer(names.SCOPE)
        redact_prompt = None
        if redactor is not None:
            tracer = redacting.RedactingTracer(tracer, redactor)
            redact_prompt = functools.partial(redactor.for_an_agents_threads().field, "")
        if isinstance(tracer_provider, TracerProvider):
            for processor in processors:
                tracer_provider.add_span_processor(processor)
        uninstrument()
        turn_off_http_spans = _turn_on_http_spans(tracer_provider) if http_spans else None
        new = recorder.Recorder(tracer, joined, capture_content, command, redact_prompt)
        _installed = _Installation(arguments, tracer_provider, joined, processors, turn_off_http_spans, new, repeat)
        opt_out.joined = tracer_provider if joined else None
        _activate()
        with Guard("preparing for the end of the process"):
            # First, since it ends spans that a span processor has yet to write.
            termination.register(_send_last_spans, before_exec=_flush_before_exec, first=True)
        # Registered now, so that it runs before the exit handler of a provider that we joined.
        atexit.register(uninstrument)


def uninstrument() -> None:
    """Stop recording, undo the patches and send what is left, for 30 seconds at most."""
    global _installed
    with _lock, Guard("stopping"):
        installed, _installed = _installed, None
        if installed is None:
            return
        recorder.active = opt_out.joined = None
        atexit.unregister(uninstrument)
        streaming.unpatch()
        frameworks.unpatch()
        if not replaying.open_replays:
            _patches.undo()
        if installed.turn_off_http_spans is not None:
            installed.turn_off_http_spans()
        _shut_down(installed, EXIT_LIMIT_S)
        termination.unregister(_send_last_spans)


@contextmanager
def replaying_with(replay: replaying.Replay) -> Iterator[None]:
    """The hooks ask `replay` before they send a request, whether or not capture is on."""
    with _lock:
        before = _installed
        if replay.may_go_live:
            if before is None:
                instrument()
            # An inferred run that is still open would take a replayed call for its next.
            open_runs.end_all()
        ours = _installed if before is None else None
        replaying.open_replays = [*replaying.open_replays, replay]
        _activate()
    token = replaying.own_replay.set(replay)
    try:
        yield
    finally:
        # A fixture's block may end in another context than it began in.
        with suppress(ValueError):
            replaying.own_replay.reset(token)
        with _lock:
            if replay.may_go_live:
                end_failed_run()
                open_runs.end_all()
            replaying.open_replays = [other for other in replaying.open_replays if other is not replay]
            if ours and ours is _installed and not replaying.open_replays:
                uninstrument()
            _activate()


@contextmanager
def recording_to(processor: SpanProcessor) -> Iterator[None]:
    """Capture's spans go to `processor` alone. An `instrument()` call before or within the block holds after it."""
    global _recording
    try:
        with _lock:
            before, _recording = _installed, _own_provider()
            _recording.add_span_processor(processor)
            (before.repeat if before else instrument)()
            if _installed and not before:
                _installed.repeat = lambda: None
        yield
    finally:
        with _lock:
            last, _recording = _installed, None
            end_failed_run()
            uninstrument()
            if last:
                last.repeat()


def _activate() -> None:
    """Nothing is recorded during a replay, unless it may become a fork."""
    active, replays = _installed.recorder if _installed else None, replaying.open_replays
    if active and replays:
        may_fork = any(replay.may_go_live for replay in replays)
        active = dataclasses.replace(active, tracer=replaying.ForkTracer(active.tracer)) if may_fork else None
    recorder.active = active
    if active:
        streaming.patch()
        frameworks.patch()
    if active or replays:
        _patch_libraries()
    else:
        _patches.undo()


def _send_last_spans() -> None:
    """Other threads are still at work, so the patches stay: a run must not end without calls that it made."""
    with _lock, Guard("stopping"):
        if installed := _installed:
            # The rest is for the line about what was lost, and for other last work.
            _shut_down(installed, termination.LIMIT_S - 2)
            if installed.joined:
                flush(_PROVIDER_WAIT_S)


def _flush_before_exec() -> None:
    open_runs.end_all()
    flush(_PROVIDER_WAIT_S)


def _shut_down(installed: _Installation, limit_s: float) -> None:
    started = time.monotonic()
    agent_servers.stop()
    end_open_calls()
    repeats.forget()
    unpatch_threads()
    for processor in installed.processors:
        if isinstance(processor, Delivery):
            processor.shutdown(time.monotonic() - started, limit_s)
        else:
            processor.shutdown()


def flush(timeout_s: float = 10.0) -> bool:
    """Send the spans that have ended, and wait for it. Returns False if some were not delivered in time."""
    if (installed := _installed) is None:
        return True
    with Guard("flushing"):
        end_failed_run()
        streaming.end_exited_runs()
        started = time.monotonic()
        # The rest of the time is for sending.
        agent_servers.flush(timeout_s * 0.7)
        timeout_ms = int(max(timeout_s - (time.monotonic() - started), 0) * 1000)
        if not installed.joined:
            return all([processor.force_flush(timeout_ms) for processor in installed.processors])  # noqa: C419
        provider = installed.provider
        if isinstance(provider, trace.ProxyTracerProvider):
            provider = trace.get_tracer_provider()
        force_flush = getattr(provider, "force_flush", None)
        return force_flush is None or bool(force_flush(timeout_ms))
    return False


def given_endpoint() -> str | None:
    """The `endpoint` of the `instrument()` call that is in force."""
    endpoint = installed.arguments[0] if (installed := _installed) else None
    return endpoint if isinstance(endpoint, str) else None


def _exports(endpoint: str | None) -> bool:
    if not endpoint and os.environ.get(spool.FOLDER_VARIABLE) and os.environ.get(spool.ONLY_VARIABLE):
        return False
    if settings.standard_endpoint(endpoint) and not settings.allows_standard_export():
        logger.info("otel-traj sends no spans: OTEL_TRACES_EXPORTER turns OTLP off, and OTEL_TRAJ_URL is not set.")
        return False
    return True


def _processors(endpoint: str | None, exports: bool) -> list[SpanProcessor]:
    processors: list[SpanProcessor] = []
    if folder := os.environ.get(spool.FOLDER_VARIABLE):
        processors.append(spool.Spool(folder))
    if exports:
        destination = choose_destination(endpoint)
        processors.append(Delivery(destination))
        logger.info("otel-traj sends spans to %s", destination.name)
    return processors


def _patch_libraries() -> None:
    for name in _WRAPPERS:
        with Guard(f"patching {name}"), suppress(ImportError):
            if name in sys.modules:
                # This waits if another thread is still importing it.
                _patch_library(name, importlib.import_module(name))
            elif name not in _awaited:
                _awaited.add(name)
                wrapt.register_post_import_hook(functools.partial(_patch_library, name), name)


def _patch_library(name: str, library: Any) -> None:
    if recorder.active is None and not replaying.open_replays:
        return
    with Guard(f"patching {name}"):
        for class_name, method, wrapper in _WRAPPERS[name]:
            owner = getattr(library, class_name)
            # urllib3 has `read1` from 2.2 on.
            if method != "read1" or hasattr(owner, method):
                _patches.apply(owner, method, functools.partial(wrapper, library))


def _turn_on_http_spans(provider: trace.TracerProvider) -> Callable[[], None]:
    from otel_traj.capture.http import transport_spans

    transport_spans.turn_on(provider)
    return transport_spans.turn_off


class _SystemIds(RandomIdGenerator):
    """The SDK draws from `random`: that would shift a seeded program's numbers, and repeat ids after each seed."""

    def generate_span_id(self) -> int:
        return int.from_bytes(os.urandom(8)) or 1

    def generate_trace_id(self) -> int:
        return int.from_bytes(os.urandom(16)) or 1


def _own_provider() -> TracerProvider:
    unset = SpanLimits.UNSET
    limits = SpanLimits(
        max_attributes=unset, max_span_attributes=unset, max_attribute_length=unset, max_span_attribute_length=unset
    )
    return TracerProvider(sampler=ALWAYS_ON, shutdown_on_exit=False, id_generator=_SystemIds(), span_limits=limits)


def _warn_of_damage(provider: trace.TracerProvider) -> None:
    if not isinstance(provider, TracerProvider):
        return
    with Guard("checking the tracer provider"):
        sampler = provider.sampler.get_description()
        if sampler not in [each.get_description() for each in _HARMLESS_SAMPLERS]:
            logger.warning(
                "The provider's sampler may drop runs: %s. Use ALWAYS_ON, or omit tracer_provider=.", sampler
            )
        # The SDK offers no public way to read a provider's limits.
        limits = getattr(provider, "_span_limits", None)
        count = getattr(limits, "max_span_attributes", None)
        if getattr(limits, "max_span_attribute_length", None) is not None or (
            count is not None and count < _ATTRIBUTES_NEEDED
        ):
            logger.warning("The provider's attribute limits will cut messages. Lift them, or omit tracer_provider=.")


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for processor in _installed.processors if _installed else ():
        if isinstance(processor, Delivery):
            processor.after_fork()
    # A pool forks during whichever run uses it first, and then serves others. A bare os.fork() stays in its run.
    if current_scope.get() is not OUTSIDE_ANY_RUN and (util := sys.modules.get("multiprocessing.util")):
        with Guard("leaving a run after a fork"):
            util.register_after_fork(_after_fork, lambda _: current_scope.set(OUTSIDE_ANY_RUN))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
