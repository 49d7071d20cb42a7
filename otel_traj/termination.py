"""Runs our last work where Python skips atexit: at a SIGTERM that nobody handles, and at os._exit.

Our handler only stands in for the signal's default action. The application sees SIG_DFL in its place, replaces it as it
would the default, and gets it back by restoring the default, as uvicorn does before it raises the signal again.

A thread does the work and ends the process, since Python runs a handler late or never while the main thread is inside
C code. faulthandler wakes that thread. Unlike `signal.set_wakeup_fd` it can be set from any thread, and event loops do
not compete for it.
"""

import _thread
import atexit
import ctypes
import faulthandler
import importlib
import os
import selectors
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn

# Docker kills a container 10 seconds after SIGTERM.
LIMIT_S = 8.0

_POLL_S = 0.01
# Stopped inside one of these, the main thread may hold a lock that the work needs.
_LOCKING_PACKAGES = ("otel_traj", "opentelemetry", "threading", "queue", "logging", "importlib", "gevent")

# The C module. `signal` looks its functions up there at each call, so `from signal import signal` is covered too.
_signals: Any = importlib.import_module("_signal")
_set_handler, _get_handler, _exit = _signals.signal, _signals.getsignal, os._exit
_get_c_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_c_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))

_work: list[Callable[[], object]] = []
# Keyed by the id of the process that has something to lose. `setdefault` picks one of the threads that race.
_watchers: dict[int, "_Watcher"] = {}
_forking = threading.local()
_patched = False


def register(work: Callable[[], object], *, first: bool = False) -> None:
    """`work` is called on a thread of its own, and all of it together is given LIMIT_S."""
    global _patched
    _work.insert(0 if first else len(_work), work)
    if not _patched:
        _patched = True
        _signals.signal, _signals.getsignal = _set_visible_handler, _get_visible_handler
        os._exit = _exit_after_work
        atexit.register(_stop_if_signalled)
    if not _is_worker():
        watch()


def _is_worker() -> bool:
    """Of multiprocessing, whose `terminate()` is how programs end a computation that never lets go of the GIL."""
    process = sys.modules.get("multiprocessing.process")
    # A spawned worker imports the program before it knows its parent.
    return bool(process and (process.parent_process() or hasattr(process.current_process(), "_inheriting")))


def unregister(work: Callable[[], object]) -> None:
    with suppress(ValueError):
        _work.remove(work)


def watch() -> None:
    """Call as each span starts. A worker or forked child stays as it would be without us until it records something."""
    if _work and (process := os.getpid()) not in _watchers:
        with suppress(OSError, RuntimeError):  # No descriptor or thread is to be had.
            watcher = _Watcher()
            if _watchers.setdefault(process, watcher) is watcher:
                watcher.start()
            else:
                watcher.close()


class _Watcher:
    def __init__(self) -> None:
        # faulthandler writes a traceback here. Nobody reads it, so the pipe stays readable from then on.
        self._reader, self._writer = os.pipe()
        self._identities = self._identify()
        self._started = self._standing_in = False
        self.main_thread_runs_on = False

    def start(self) -> None:
        # The kernel spares process 1 a signal's default action, so there is nothing to stand in for.
        if os.name == "posix" and os.getpid() != 1:
            os.set_blocking(self._writer, False)
            threading.Thread(target=self._await_signal, name="otel-traj-exit", daemon=True).start()
            self._started = True
            self.stand_in()

    def stand_in(self) -> None:
        # The C handler decides: a native library may have set one, of which Python knows nothing.
        if self._started and not _get_c_handler(signal.SIGTERM) and self._has_pipe():
            with suppress(ValueError):  # Off the main thread, which then runs on until the work is done.
                _set_handler(signal.SIGTERM, _on_sigterm)
            chain = _get_handler(signal.SIGTERM) is _on_sigterm
            faulthandler.register(signal.SIGTERM, self._writer, all_threads=False, chain=chain)
            self._standing_in = True

    def step_aside(self) -> None:
        """On the main thread."""
        if self._standing_in:
            self._standing_in = False
            faulthandler.unregister(signal.SIGTERM)

    def close(self) -> None:
        self.step_aside()
        if self._has_pipe():
            os.close(self._reader)
            os.close(self._writer)

    def wake(self) -> bool:
        """faulthandler writes nothing on a native thread, or once the application has given it another file."""
        if has_pipe := self._has_pipe():
            with suppress(BlockingIOError):  # A pipe that is full has woken its reader.
                os.write(self._writer, b"!")
        return has_pipe

    def is_signalled(self, timeout_s: float | None) -> bool:
        with suppress(OSError, ValueError), selectors.DefaultSelector() as selector:
            selector.register(self._reader, selectors.EVENT_READ)
            return bool(selector.select(timeout_s)) and self._has_pipe()
        return False

    def _has_pipe(self) -> bool:
        """A daemon may close every descriptor. Their numbers then go to its own files and sockets."""
        with suppress(OSError):
            return self._identify() == self._identities
        return False

    def _identify(self) -> list[tuple[int, int]]:
        return [(stat.st_dev, stat.st_ino) for stat in map(os.fstat, (self._reader, self._writer))]

    def _await_signal(self) -> None:
        # A green thread outlives a fork.
        if self.is_signalled(None) and _watchers.get(os.getpid()) is self:
            try:
                _do_work(self._try_to_stop_main_thread)
            finally:
                _die()

    def _try_to_stop_main_thread(self) -> None:
        if self.main_thread_runs_on and _get_handler(signal.SIGTERM) is _on_sigterm:
            self.main_thread_runs_on = False
            _thread.interrupt_main(signal.SIGTERM)


def _do_work(meanwhile: Callable[[], None] = lambda: None) -> None:
    def run() -> None:
        for work in list(_work):
            with suppress(Exception):
                work()

    deadline = time.monotonic() + LIMIT_S
    worker = threading.Thread(target=run, name="otel-traj-last-work", daemon=True)
    worker.start()
    while worker.is_alive() and time.monotonic() < deadline:
        meanwhile()
        worker.join(_POLL_S)


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    """Stops the application, as the default action would have. It takes no lock."""
    if (watcher := _watchers.get(os.getpid())) is None:
        _die()
    package = str(frame.f_globals.get("__name__")).partition(".")[0] if frame else None
    if watcher.wake() and package in _LOCKING_PACKAGES:
        watcher.main_thread_runs_on = True
    else:
        _stop_if_signalled()
        _die()


def _stop_if_signalled() -> None:
    """Also at exit: a program that ran on after the signal must not end with a status of its own."""
    if (watcher := _watchers.get(os.getpid())) and watcher.is_signalled(0):
        try:
            time.sleep(LIMIT_S)
        finally:
            _die()


def _die() -> NoReturn:
    _set_c_handler(signal.SIGTERM, None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    signal.raise_signal(signal.SIGTERM)
    _exit(128 + signal.SIGTERM)


def _exit_after_work(status: int) -> NoReturn:
    try:
        if _work and os.getpid() in _watchers:
            _do_work()
            _stop_if_signalled()
    finally:
        _exit(status)


# Under its own name it can still be pickled, as in `pool.submit(os._exit, 1)`.
_exit_after_work.__module__, _exit_after_work.__qualname__ = "os", "_exit"


def _get_visible_handler(number: int) -> Any:
    return _visible(_get_handler(number))


def _set_visible_handler(number: int, handler: Any) -> Any:
    watcher = _watchers.get(os.getpid())
    if number != signal.SIGTERM or watcher is None:
        return _visible(_set_handler(number, handler))
    # Set twice: the first raises for a wrong thread or handler, and stepping aside undoes its effect.
    previous = _set_handler(number, handler)
    watcher.step_aside()
    _set_handler(number, handler)
    watcher.stand_in()
    return _visible(previous)


def _visible(handler: Any) -> Any:
    return _signals.SIG_DFL if handler is _on_sigterm else handler


def _before_fork() -> None:
    # Until the child has let go of our pipe, a signal for the child would end its parent.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]) if _watchers else None


def _after_fork() -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _after_fork_in_child() -> None:
    try:
        while _watchers:
            _watchers.popitem()[1].close()
        if _get_handler(signal.SIGTERM) is _on_sigterm:
            _set_handler(signal.SIGTERM, _signals.SIG_DFL)
    finally:
        _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
