"""`otel-traj run` puts this folder on PYTHONPATH, so that every Python under it runs this file as it starts.

That may be any Python 3, with or without otel-traj: so no new syntax, and only the standard library. Capture starts
with the first import that could give it work, which keeps it out of the many processes that call no model.
"""

import _thread
import importlib
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_CAPTURE = "otel_traj.capture"
# A framework may load its HTTP library only once its run is under way, or have one of its own.
_FRAMEWORKS = (
    *("agents", "autogen_agentchat", "crewai", "dspy", "google.adk", "langgraph.pregel", "llama_index.core"),
    *("pydantic_ai", "smolagents", "strands"),
)
_TRIGGERS = ("httpx", "httpx2", "aiohttp", "requests", "urllib3", *_FRAMEWORKS, _CAPTURE)


class _Watcher:
    """An import finder that finds nothing of its own."""

    def __init__(self) -> None:
        self.started = False
        self._finding = set()  # type: set[str]
        # A thread's id for each trigger that it is importing.
        self.importing = []  # type: list[int]

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if self.started or name not in _TRIGGERS or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def start(self) -> None:
        if self.started:
            return
        self.started = True
        try:
            importlib.import_module(_CAPTURE).instrument()
        except Exception as error:
            _say("otel-traj cannot capture in " + sys.executable + ": " + str(error))


class _Loader:
    def __init__(self, loader: "Any", watcher: _Watcher) -> None:
        self._loader = loader
        self._watcher = watcher

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        if module.__spec__ is not None:
            module.__loader__ = module.__spec__.loader = self._loader
        thread, importing = _thread.get_ident(), self._watcher.importing
        importing.append(thread)
        try:
            self._loader.exec_module(module)
        finally:
            importing.remove(thread)
        # One trigger may import another, as requests does urllib3, and cannot be patched while it is half made.
        if thread not in importing:
            self._watcher.start()


def _say(line: str) -> None:
    if sys.stderr is not None:
        print(line, file=sys.stderr)


def _join_the_replay() -> None:
    """At once, and not with the first import. A process that cannot join ends, since it would reach its model."""
    try:
        own = importlib.import_module("json").loads(os.environ.pop("OTEL_TRAJ_RUN_OWN_ADDRESSES", "{}"))
        # Libraries choose their settings by whether a base URL is set.
        for name, (ours, value) in own.items():
            if os.environ.get(name) == ours:
                del os.environ[name]
                os.environ.update({} if value is None else {name: value})
        importlib.import_module("otel_traj.replay.remote").join()
    except Exception as error:
        _say("otel-traj cannot replay in " + sys.executable + ": " + str(error) + ". Install this version there.")
        os._exit(1)


def _watch() -> None:
    if importlib.util.find_spec("otel_traj") is None:
        if not os.environ.get("OTEL_TRAJ_RUN_PROXY") or os.environ.get("OTEL_TRAJ_RUN_OWN_ADDRESSES"):
            _say(
                "otel-traj is not installed for " + sys.executable + ". To capture it, install it there or use --proxy."
            )
        return
    if os.environ.get("OTEL_TRAJ_RUN_REPLAY"):
        _join_the_replay()
        return
    watcher = _Watcher()
    sys.meta_path.insert(0, watcher)
    # A .pth file may have been quicker.
    if any(name in sys.modules for name in _TRIGGERS):
        watcher.start()


def _run_the_hidden_sitecustomize() -> None:
    ours = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__) is not None:
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]  # noqa: PTH120
    _watch()
    _run_the_hidden_sitecustomize()
