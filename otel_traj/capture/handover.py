"""Carries our scope, and nothing else, into work that is handed to another thread."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from otel_traj.capture import recorder
from otel_traj.capture.faults import Guard
from otel_traj.capture.patches import Patches
from otel_traj.capture.scope import OUTSIDE_ANY_RUN, Scope, current_scope, scope_now

_patches = Patches()


def patch() -> None:
    if len(_patches) == len(_WRAPPERS) or recorder.active is None:
        return
    for (owner, name), wrapper in _WRAPPERS.items():
        _patches.apply(owner, name, wrapper)


def unpatch() -> None:
    _patches.undo()


def _within(scope: Scope, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current_scope.set(scope)
    try:
        return function(*args, **kwargs)
    finally:
        current_scope.reset(token)


def _submit(submit: Callable[..., Any], pool: Any, args: Any, kwargs: Any) -> Any:
    scope = scope_now()
    # A pool of interpreters pickles its jobs.
    pickles = type(pool).__module__ == "concurrent.futures.interpreter"
    if recorder.active is None or pickles or not args:
        return submit(*args, **kwargs)
    # The job gets the scope, and so nothing of its worker's last job.
    # A worker that the pool starts for it must not, since it will serve others.
    return _within(OUTSIDE_ANY_RUN, submit, _within, scope, *args, **kwargs)


def _start(start: Callable[..., Any], thread: threading.Thread, args: Any, kwargs: Any) -> Any:
    with Guard("following a thread"):
        scope = scope_now()
        # A daemon is most likely a worker, which serves other runs while this one lasts.
        # An opt-out goes further: to a daemon while the run lasts, and to any other thread for good.
        follows = scope.opted_out or not thread.daemon
        if recorder.active and scope is not OUTSIDE_ANY_RUN and follows and "run" not in vars(thread):
            run, lapses = thread.run, thread.daemon or not scope.opted_out

            def run_in_scope() -> None:
                vars(thread).pop("run", None)
                _within(scope._replace(lapses=lapses), run)

            vars(thread)["run"] = run_in_scope
    return start(*args, **kwargs)


_WRAPPERS: dict[tuple[type, str], Callable[..., Any]] = {
    (ThreadPoolExecutor, "submit"): _submit,
    (threading.Thread, "start"): _start,
}
