"""Replays or records a marked test, from its first fixture to the end of its body."""

import hashlib
import inspect
import os
import re
import shlex
from collections.abc import Callable, Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_traj.capture import lifecycle
from otel_traj.errors import Error, InvalidInputError, ReplayError
from otel_traj.pipeline import convert_spans
from otel_traj.pytest_plugin import MARKER, RECORD_FLAG
from otel_traj.replay import replay
from otel_traj.replay.effects import ToolEffects, recorded_uses
from otel_traj.replay.replayer import ObservedCall, Replayer, placeholder_keys
from otel_traj.replay.saving import recording_file

_FOLDER = "replays"
_MAX_NAME_CHARS = 100


class Hooks:
    """The state of the current test, as a process runs one at a time. `effects` is set only during a marked test."""

    def __init__(self) -> None:
        self.effects: ToolEffects | None = None
        self._block = ExitStack()
        self._environment = pytest.MonkeyPatch()
        self._path = Path()
        self._spans: InMemorySpanExporter | None = None
        self._recorded: bytes | None = None
        self._has_passed = True
        self._written: list[Path] = []

    def begin(self, item: pytest.Item, marker: pytest.Mark) -> None:
        __tracebackhide__ = True
        self._spans, self._recorded, self._has_passed = None, None, True
        try:
            self._path, options = _read_marker(item, marker)
            if item.config.getoption(RECORD_FLAG):
                self.effects = ToolEffects(self._record(options))
            else:
                replayer = self._replay(item, options)
                self.effects = ToolEffects(lambda: replayer.tool_calls, replayer)
        except Error as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        """Ends the replay with the test's body. In teardown, pytest would report a difference as an error."""
        __tracebackhide__ = True
        if not self.effects:
            return (yield)
        try:
            with self._block:
                result = yield
        except ReplayError as error:
            # The traceback is an SDK's and our own, and would bury the difference.
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if self._spans and self._has_passed:
            try:
                self._recorded = _file_of(self._spans)
            except Error as error:
                raise pytest.fail.Exception(f"{self._path} was not written. {error}", pytrace=False) from None
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Takes the result from the reports, since unittest's cases and subtests fail without raising from the call."""
        report = yield
        self._has_passed &= report.passed
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        recorded = self._recorded if self._has_passed else None
        self.effects = self._spans = self._recorded = None
        try:
            self._abandon()
            result = yield
        finally:
            # This comes after the fixtures' teardown, in which one may put back a placeholder key that it replaced.
            self._environment.undo()
        if recorded:
            _replace(self._path, recorded)
            self._written.append(self._path)
        return result

    def pytest_sessionfinish(self) -> None:
        """Cleans up after Ctrl-C in a fixture, when pytest skips the teardown hook."""
        self._abandon()
        self._environment.undo()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for path in self._written:
            terminalreporter.write_line(f"otel-traj recorded {path}")

    def _abandon(self) -> None:
        """Ends the block of a test whose body never ran, without asking for the calls that it never made."""
        self._block.__exit__(GeneratorExit, GeneratorExit(), None)

    def _replay(self, item: pytest.Item, options: dict[str, Any]) -> Replayer:
        if not self._path.is_file():
            test = shlex.quote(f"{os.path.relpath(item.path)}::{item.nodeid.partition('::')[2]}")
            raise InvalidInputError(
                f"There is no recording at {self._path}. Record it with the real model:\n  pytest {RECORD_FLAG} {test}"
            )
        block = replay(self._path, **options)
        if not block.may_go_live:
            for name, value in placeholder_keys(os.environ).items():
                self._environment.setenv(name, value)
        return self._block.enter_context(block)

    def _record(self, options: dict[str, Any]) -> Callable[[], list[ObservedCall]]:
        spans = self._spans = InMemorySpanExporter()
        self._block.enter_context(lifecycle.recording_to(SimpleSpanProcessor(spans)))

        def calls() -> list[ObservedCall]:
            records = sorted(convert_spans(spans.get_finished_spans()), key=lambda record: record.created_at)
            tools = recorded_uses(records, options.get("run_tools", False))
            return [ObservedCall(tool.name, tool.arguments) for tool in tools]

        return calls


def _read_marker(item: pytest.Item, marker: pytest.Mark) -> tuple[Path, dict[str, Any]]:
    options = dict(marker.kwargs)
    files = [*marker.args, options.pop("file", None)]
    file, *others = [each for each in files if each is not None] or [_default_file(item)]
    known = list(inspect.signature(replay).parameters)[1:]
    if others or not isinstance(file, str | os.PathLike) or not options.keys() <= set(known):
        raise InvalidInputError(f"@pytest.mark.{MARKER} takes one file, and the options {', '.join(known)}.")
    return item.path.parent / file, options


def _default_file(item: pytest.Item) -> Path:
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    name = ".".join([*classes, item.name])
    plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", name.removesuffix("]"))[:_MAX_NAME_CHARS]
    # Parameters may be any text, and some file systems ignore case.
    if len(name) > _MAX_NAME_CHARS or not re.fullmatch(r"[A-Za-z0-9_.]+(?:\[[a-z0-9_.-]+\])?", name):
        plain += "-" + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    return Path(_FOLDER, item.path.stem, f"{plain}.jsonl")


def _file_of(spans: InMemorySpanExporter) -> bytes:
    if not (records := convert_spans(spans.get_finished_spans())):
        raise InvalidInputError(
            "The test made no model call that capture saw. OTEL_SDK_DISABLED and ENABLE_TRAJECTORY_CAPTURE apply here."
        )
    return recording_file(records)


def _replace(path: Path, content: bytes) -> None:
    """Writes the file atomically, so that a full disk or an interruption leaves the earlier one whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
