"""Hooks the entry points of agent frameworks when the application imports them. `hooks.py` says how to write a row."""

import functools
import importlib
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import wrapt

from otel_traj.capture import recorder
from otel_traj.capture.frameworks import agent_sdks, orchestrators, toolkits
from otel_traj.capture.frameworks.hooks import Hook
from otel_traj.capture.guard import Guard, logger

# For each module that is imported or awaited, its rows.
_rows: dict[str, list[Hook]] = {}
# For each class or module and name, what was there before and after.
_patched: dict[tuple[Any, str], tuple[Any, Any]] = {}
_INHERITED = object()


def patch(table: Iterable[Hook] = (*orchestrators.HOOKS, *agent_sdks.HOOKS, *toolkits.HOOKS)) -> None:
    by_module = defaultdict(list)
    for hook in table:
        by_module[hook.target.partition(":")[0]].append(hook)
    for name, hooks in by_module.items():
        is_awaited, _rows[name] = name in _rows, hooks
        with Guard(f"patching {name}"):
            if sys.modules.get(name):
                # This waits if another thread is still importing it.
                module = importlib.import_module(name)
                _once_imported(module, functools.partial(_patch_module, name, module))
            elif not is_awaited:
                wrapt.register_post_import_hook(functools.partial(_patch_module, name), name)


def unpatch() -> None:
    for (owner, name), (original, ours) in list(_patched.items()):
        # Under somebody else's patch ours stays in place, and does nothing while capture is off.
        if vars(owner).get(name) is ours:
            del _patched[owner, name]
            if original is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, original)


def _once_imported(module: ModuleType, act: Callable[[], None]) -> None:
    """`otel-traj run` starts capture with an HTTP library's import, which may be midway through a framework's module.

    wrapt takes such a module for imported. The only sign of its end is the flag that importlib clears on its spec.
    """
    spec: Any = module.__spec__
    if not getattr(spec, "_initializing", False):
        act()
        return
    kind = type(spec)

    def set_attribute(spec: Any, name: str, value: Any) -> None:
        object.__setattr__(spec, name, value)
        if name == "_initializing" and not value:
            spec.__class__ = kind
            act()

    spec.__class__ = type(kind.__name__, (kind,), {"__setattr__": set_attribute})


def _patch_module(module_name: str, module: ModuleType) -> None:
    for hook in _rows[module_name] if recorder.active is not None else ():
        with Guard(f"patching {hook.target}"):
            *path, name = hook.target.partition(":")[2].split(".")
            try:
                owner: Any = functools.reduce(getattr, path, module)
                original = inspect.getattr_static(owner, name)
            except AttributeError:
                logger.debug("This version has no %s, so otel-traj infers what it would have told.", hook.target)
                continue
            if (owner, name) not in _patched:
                before, ours = vars(owner).get(name, _INHERITED), hook.wrap(original, isinstance(owner, type))
                setattr(owner, name, ours)
                _patched[owner, name] = before, ours
