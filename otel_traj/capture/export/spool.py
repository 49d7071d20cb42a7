"""How spans reach `otel-traj run --output`: each process appends them to a file of its own in one folder.

A span is written as it ends, so that it survives whatever ends the process, and `otel-traj convert` reads these files
too. It is redacted first.
"""

import os
import threading
import time

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from otel_traj.capture.guard import Guard, logger, warn_once

# Set by `otel-traj run` for the processes under it, and no part of the public surface.
FOLDER_VARIABLE = "OTEL_TRAJ_RUN_SPOOL"
ONLY_VARIABLE = "OTEL_TRAJ_RUN_SPOOL_ONLY"
REDACTION_VARIABLE = "OTEL_TRAJ_RUN_SPOOL_REDACTION"

_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_EXIT_WAIT_S = 3.0


class Spool(SpanProcessor):
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._name = os.urandom(4).hex()
        self._closed = False
        self._lost = 0
        # A process and a thread for each span that is being written. A lock could be left held by a fork.
        self._writing: list[tuple[int, int]] = []
        # Imported here, since the dialects and redaction would slow the start of every captured program.
        from otel_traj.capture.export.spool_redaction import LineWriter

        self._lines = LineWriter(os.environ.get(REDACTION_VARIABLE))

    def on_end(self, span: ReadableSpan) -> None:
        with Guard("writing a span"):
            self._writing.append(writer := (os.getpid(), threading.get_ident()))
            try:
                if not self._closed:
                    self._lines.write(span, f"{self.folder}/{os.getpid()}-{self._name}.jsonl", self._append)
            except OSError as error:
                self._lost += 1
                # Nothing can be read after a span that was cut short.
                self._name = os.urandom(4).hex()
                warn_once("Spans cannot be written to %s: %s.", self.folder, error.strerror)
            finally:
                self._writing.remove(writer)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return not self._lost

    def shutdown(self) -> None:
        if self._lost and not self._closed:
            logger.warning("%d spans did not reach %s. Check that it exists and has room.", self._lost, self.folder)
        self._closed = True
        # For daemon threads: their spans have ended, and one that Python stops inside RE2 aborts the process.
        deadline, process, thread = time.monotonic() + _EXIT_WAIT_S, os.getpid(), threading.get_ident()
        while any(p == process and t != thread for p, t in self._writing.copy()) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _append(self, path: str, message: bytes) -> None:
        file = os.open(path, _FLAGS, 0o600)
        try:
            while message:
                message = message[os.write(file, message) :]
        finally:
            os.close(file)
