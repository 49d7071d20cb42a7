"""Runs our last work where Python skips atexit: at a SIGTERM or SIGHUP that nobody handles, os._exit and os.exec*.

Our handler only stands in for a signal's default action, so an ignored signal, as under nohup, stays ignored. The
application sees SIG_DFL in the handler's place, replaces it as it would the default, and gets it back by restoring the
default, as uvicorn does before it raises the signal again.

A thread does the work and ends the process, since Python runs a handler late or never while the main thread is inside
C code. faulthandler wakes that thread. Unlike `signal.set_wakeup_fd` it can be set from any thread, and event loops do
not compete for it.
"""

import _thread
import atexit
import ctypes
import faulthandler
import functools
import importlib
import os
import selectors
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn

# Docker kills a container 10 seconds after SIGTERM.
LIMIT_S = 8.0

_SIGNALS = (signal.SIGTERM, signal.SIGHUP) if os.name == "posix" else ()
_POLL_S = 0.01
# Stopped inside one of these, the main thread may hold a lock that the work needs.
_LOCKING_PACKAGES = ("otel_traj", "opentelemetry", "threading", "queue", "logging", "importlib", "gevent")

# The C module. `signal` looks its functions up there at each call, so `from signal import signal` is covered too.
_signals: Any = importlib.import_module("_signal")
_set_handler, _get_handler, _exit = _signals.signal, _signals.getsignal, os._exit
_get_c_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_c_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))

_Work = Callable[[], object]

# Each last work, with what is done in its place before an exec.
_work: list[tuple[_Work, _Work]] = []
# Keyed by the id of the process that has something to lose. `setdefault` picks one of the threads that race.
_watchers: dict[int, "_Watcher"] = {}
_forking = threading.local()
_patched = False


def register(work: _Work, *, before_exec: _Work, first: bool = False) -> None:
    """`work` is called on a thread of its own, and all of it together is given LIMIT_S.

    `before_exec` must leave everything usable, since an exec can fail and the program then goes on.
    """
    global _patched
    _work.insert(0 if first else len(_work), (work, before_exec))
    if not _patched:
        _patched = True
        _signals.signal, _signals.getsignal = _set_visible_handler, _get_visible_handler
        os._exit = _exit_after_work
        # The other os.exec* functions call these two.
        os.execv, os.execve = _exec_after_work(os.execv), _exec_after_work(os.execve)
        atexit.register(_stop_if_signalled)
    if not _is_worker():
        watch()


def unregister(work: _Work) -> None:
    for entry in [entry for entry in _work if entry[0] == work]:
        with suppress(ValueError):
            _work.remove(entry)


def watch() -> None:
    """Call as each span starts. A worker or forked child stays as it would be without us until it records something."""
    if _work and (process := os.getpid()) not in _watchers:
        with suppress(OSError, RuntimeError):  # No descriptor or thread is to be had.
            watcher = _Watcher()
            if _watchers.setdefault(process, watcher) is watcher:
                watcher.start()


def _is_worker() -> bool:
    """A worker of multiprocessing, whose `terminate()` must still end a computation that holds the GIL."""
    process = sys.modules.get("multiprocessing.process")
    # A spawned worker imports the program before it knows its parent.
    return bool(process and (process.parent_process() or hasattr(process.current_process(), "_inheriting")))


class _SignalPipe:
    """Becomes readable when its signal arrives: faulthandler writes a traceback to it, which nobody reads."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        self._identities = self._identify()
        self._installed = False

    def install(self) -> None:
        """Takes the place of the signal's default action, if that is in force."""
        # The C handler decides: a native library may have set one, of which Python knows nothing.
        if not _get_c_handler(self.number) and self.is_open():
            with suppress(ValueError):  # Off the main thread, which then runs on until the work is done.
                _set_handler(self.number, _on_signal)
            chain = _get_handler(self.number) is _on_signal
            faulthandler.register(self.number, self._writer, all_threads=False, chain=chain)
            self._installed = True

    def uninstall(self) -> None:
        """On the main thread."""
        if self._installed:
            self._installed = False
            faulthandler.unregister(self.number)

    def close(self) -> None:
        self.uninstall()
        if self.is_open():
            os.close(self.reader)
            os.close(self._writer)

    def wake(self) -> bool:
        """faulthandler writes nothing on a native thread, or once the application has given it another file."""
        if is_open := self.is_open():
            with suppress(BlockingIOError):  # A pipe that is full has woken its reader.
                os.write(self._writer, b"!")
        return is_open

    def is_open(self) -> bool:
        """A daemon may close every descriptor. Their numbers then go to its own files and sockets."""
        with suppress(OSError):
            return self._identify() == self._identities
        return False

    def _identify(self) -> list[tuple[int, int]]:
        return [(stat.st_dev, stat.st_ino) for stat in map(os.fstat, (self.reader, self._writer))]


class _Watcher:
    """The thread that waits for a signal, does the work and ends the process."""

    def __init__(self) -> None:
        self.pipes: dict[int, _SignalPipe] = {}
        self.main_thread_runs_on = False

    def start(self) -> None:
        # The kernel spares process 1 a signal's default action, so there is nothing to stand in for.
        if _SIGNALS and os.getpid() != 1:
            pipes: dict[int, _SignalPipe] = {number: _SignalPipe(number) for number in _SIGNALS}
            threading.Thread(target=self._await_signal, args=(pipes,), name="otel-traj-exit", daemon=True).start()
            self.pipes = pipes
            for pipe in pipes.values():
                pipe.install()

    def _await_signal(self, pipes: dict[int, _SignalPipe]) -> None:
        # A green thread outlives a fork.
        if (number := _received(pipes.values(), None)) and _watchers.get(os.getpid()) is self:
            try:
                _do_work([work for work, _ in _work], lambda: self._try_to_stop_main_thread(number))
            finally:
                _die(number)

    def _try_to_stop_main_thread(self, number: int) -> None:
        if self.main_thread_runs_on and _get_handler(number) is _on_signal:
            self.main_thread_runs_on = False
            _thread.interrupt_main(signal.Signals(number))


def _received(pipes: Iterable[_SignalPipe], timeout_s: float | None) -> int | None:
    """The number of a signal that has arrived."""
    with suppress(OSError, ValueError), selectors.DefaultSelector() as selector:
        for pipe in pipes:
            selector.register(pipe.reader, selectors.EVENT_READ, pipe)
        return next((key.data.number for key, _ in selector.select(timeout_s) if key.data.is_open()), None)
    return None


def _do_work(works: list[_Work], meanwhile: Callable[[], None] = lambda: None) -> None:
    def run() -> None:
        for work in works:
            with suppress(Exception):
                work()

    deadline = time.monotonic() + LIMIT_S
    worker = threading.Thread(target=run, name="otel-traj-last-work", daemon=True)
    worker.start()
    while worker.is_alive() and time.monotonic() < deadline:
        meanwhile()
        worker.join(_POLL_S)


def _on_signal(number: int, frame: FrameType | None) -> None:
    """Stops the application, as the default action would have. It takes no lock."""
    if (watcher := _watchers.get(os.getpid())) is None or number not in watcher.pipes:
        _die(number)
    package = str(frame.f_globals.get("__name__")).partition(".")[0] if frame else None
    if watcher.pipes[number].wake() and package in _LOCKING_PACKAGES:
        watcher.main_thread_runs_on = True
    else:
        _stop_if_signalled()
        _die(number)


def _stop_if_signalled() -> None:
    """Also at exit: a program that ran on after the signal must not end with a status of its own."""
    if (watcher := _watchers.get(os.getpid())) and (number := _received(watcher.pipes.values(), 0)):
        try:
            time.sleep(LIMIT_S)
        finally:
            _die(number)


def _die(number: int) -> NoReturn:
    # Twice: faulthandler wakes this thread and then sets its handler again, which may be between these lines.
    for _ in range(2):
        _set_c_handler(number, None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        signal.raise_signal(number)
    _exit(128 + number)


def _exec_after_work(original: Callable[..., NoReturn]) -> Callable[..., NoReturn]:
    @functools.wraps(original, assigned=("__name__", "__qualname__", "__doc__"))
    def execute(*args: Any, **kwargs: Any) -> NoReturn:
        # Wrong arguments are for the original to refuse. execvp tries the program in each folder of PATH.
        with suppress(Exception):
            path = args[0] if args else kwargs["path"]
            if _work and os.getpid() in _watchers and os.path.exists(path):  # noqa: PTH110
                _do_work([before_exec for _, before_exec in _work])
        _stop_if_signalled()
        original(*args, **kwargs)

    execute.__module__ = "os"
    if original in os.supports_fd:
        os.supports_fd.add(execute)
    return execute


def _exit_after_work(status: int) -> NoReturn:
    try:
        if _work and os.getpid() in _watchers:
            _do_work([work for work, _ in _work])
            _stop_if_signalled()
    finally:
        _exit(status)


# Under its own name it can still be pickled, as in `pool.submit(os._exit, 1)`.
_exit_after_work.__module__, _exit_after_work.__qualname__ = "os", "_exit"


def _get_visible_handler(number: int) -> Any:
    return _visible(_get_handler(number))


def _set_visible_handler(number: int, handler: Any) -> Any:
    watcher = _watchers.get(os.getpid())
    if watcher is None or (pipe := watcher.pipes.get(number)) is None:
        return _visible(_set_handler(number, handler))
    # Set twice: the first raises for a wrong thread or handler, and uninstalling undoes its effect.
    previous = _set_handler(number, handler)
    pipe.uninstall()
    _set_handler(number, handler)
    pipe.install()
    return _visible(previous)


def _visible(handler: Any) -> Any:
    return _signals.SIG_DFL if handler is _on_signal else handler


def _before_fork() -> None:
    # Until the child has let go of our pipe, a signal for the child would end its parent.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS) if _watchers else None


def _after_fork() -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _after_fork_in_child() -> None:
    try:
        while _watchers:
            for pipe in _watchers.popitem()[1].pipes.values():
                pipe.close()
        for number in _SIGNALS:
            if _get_handler(number) is _on_signal:
                _set_handler(number, _signals.SIG_DFL)
    finally:
        _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
