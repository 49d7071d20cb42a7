"""Patches the clients of httpx, httpx2 and aiohttp, above any transport, mock or redirect."""

import functools
import importlib
import sys
from contextlib import suppress
from typing import Any

import wrapt

from otel_traj.capture import aiohttp_client, httpx_client, recorder
from otel_traj.capture.faults import Guard

_HTTPX = (("Client", "send", httpx_client.send), ("AsyncClient", "send", httpx_client.send_async))
# For each library: a class, its method, and our wrapper.
_WRAPPERS = {"httpx": _HTTPX, "httpx2": _HTTPX, "aiohttp": (("ClientSession", "_request", aiohttp_client.request),)}

# For each patched method, what it was before and after.
_patches: dict[tuple[type, str], tuple[Any, Any]] = {}
# The libraries that are patched when the application imports them.
_awaited: set[str] = set()


def patch() -> None:
    for name in _WRAPPERS:
        with Guard(f"patching {name}"), suppress(ImportError):
            if name in sys.modules:
                # This waits if another thread is still importing it.
                _patch_library(name, importlib.import_module(name))
            elif name not in _awaited:
                _awaited.add(name)
                wrapt.register_post_import_hook(functools.partial(_patch_library, name), name)


def _patch_library(name: str, library: Any) -> None:
    if recorder.active is None:
        return
    with Guard(f"patching {name}"):
        for class_name, method, wrapper in _WRAPPERS[name]:
            client = getattr(library, class_name)
            if (client, method) not in _patches:
                original = vars(client)[method]
                ours = wrapt.FunctionWrapper(original, functools.partial(wrapper, library))
                setattr(client, method, ours)
                _patches[client, method] = (original, ours)


def unpatch() -> None:
    for (client, method), (original, ours) in list(_patches.items()):
        # Under somebody else's patch ours stays in place, and does nothing until the next instrument().
        if vars(client)[method] is ours:
            setattr(client, method, original)
            del _patches[client, method]
