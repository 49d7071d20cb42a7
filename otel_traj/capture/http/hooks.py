"""Patches the clients of httpx, httpx2 and aiohttp, above any transport, mock or redirect."""

import functools
import importlib
import sys
from contextlib import suppress
from typing import Any

import wrapt

from otel_traj.capture import recorder
from otel_traj.capture.guard import Guard, Patches
from otel_traj.capture.http import aiohttp_client, httpx_client
from otel_traj.capture.runs import streaming

_HTTPX = (("Client", "send", httpx_client.send), ("AsyncClient", "send", httpx_client.send_async))
# For each library: a class, its method, and our wrapper.
_WRAPPERS = {"httpx": _HTTPX, "httpx2": _HTTPX, "aiohttp": (("ClientSession", "_request", aiohttp_client.request),)}

_patches = Patches()
# The libraries that are patched when the application imports them.
_awaited: set[str] = set()


def patch() -> None:
    streaming.patch()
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
            _patches.apply(getattr(library, class_name), method, functools.partial(wrapper, library))


def unpatch() -> None:
    streaming.unpatch()
    _patches.undo()
