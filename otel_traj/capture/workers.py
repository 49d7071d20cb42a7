"""Starts a multiprocessing worker outside any run, and sends its last spans.

Workers leave by os._exit, which skips atexit, and a Pool ends its workers with SIGTERM.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable

from otel_traj.capture.faults import Guard
from otel_traj.capture.scope import OUTSIDE_ANY_RUN, current_scope

_STOP_WAIT_S = 4.3
_MAIN_THREAD_WAIT_S = 0.2


class WorkerExit:
    """Acts only in a worker, and only from its first span: all other processes keep their signals as they are."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop

    def on_start(self) -> None:
        global _exit
        process = sys.modules.get("multiprocessing.process")
        if process is None or (_exit is not None and _exit.knows_of_sigterm):
            return
        with Guard("preparing a worker's exit"):
            if process.parent_process() is not None:
                _exit = _exit or _Exit(self._stop)
                if threading.current_thread() is threading.main_thread():
                    _exit.catch_sigterm()


class _Exit:
    def __init__(self, stop: Callable[[], None]) -> None:
        from multiprocessing.util import Finalize

        self.knows_of_sigterm = False
        self._stop = stop
        self._pipe: tuple[int, int] | None = None
        self._leaving = self._terminated = False
        self._stopped = threading.Event()
        Finalize(None, self._leave, exitpriority=0)

    def catch_sigterm(self) -> None:
        """A thread does the work: Python runs a handler late or never while the main thread is inside C code."""
        self.knows_of_sigterm = True
        if os.name != "posix" or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
            return
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        if (taken := signal.set_wakeup_fd(writer, warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(taken)
        self._pipe = reader, writer
        threading.Thread(target=self._await_sigterm, args=(reader,), name="otel-traj-exit", daemon=True).start()
        signal.signal(signal.SIGTERM, self._on_sigterm)

    def release(self) -> None:
        """In a forked child, which has the handler but not the thread."""
        if self._pipe is None:
            return
        if self._is_handler():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if (taken := signal.set_wakeup_fd(-1)) != self._pipe[1]:
            signal.set_wakeup_fd(taken)
        for end in self._pipe:
            os.close(end)

    def _is_handler(self) -> bool:
        return signal.getsignal(signal.SIGTERM) == self._on_sigterm

    def _leave(self) -> None:
        self._leaving = True
        self._stop()
        self._leaving = False
        if self._terminated:
            _die()

    def _on_sigterm(self, number: int, frame: object) -> None:
        # A handler that the application set later may call this one, and then counts on living.
        if not self._is_handler() or self._pipe is None:
            return
        self._terminated = True
        if not self._leaving:
            # An event loop may have taken the wake-up descriptor.
            os.write(self._pipe[1], bytes([number]))
            self._stopped.wait(_STOP_WAIT_S)
            _die()

    def _await_sigterm(self, reader: int) -> None:
        while not (signal.SIGTERM in os.read(reader, 64) and self._is_handler()):
            pass
        self._stop()
        self._stopped.set()
        time.sleep(_MAIN_THREAD_WAIT_S)
        os._exit(128 + signal.SIGTERM)


def _die() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)


_exit: _Exit | None = None


def _after_fork() -> None:
    global _exit
    inherited, _exit = _exit, None
    if inherited is not None:
        with Guard("restoring signals after a fork"):
            inherited.release()
    # A pool forks during whichever run uses it first, and then serves others. A bare os.fork() stays in its run.
    if current_scope.get() is not OUTSIDE_ANY_RUN and (util := sys.modules.get("multiprocessing.util")):
        with Guard("leaving a run after a fork"):
            util.register_after_fork(WorkerExit, lambda _: current_scope.set(OUTSIDE_ANY_RUN))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
