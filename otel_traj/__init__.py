"""Turn OpenTelemetry spans into trajectories: what an agent was asked, what it did and how it ended.

PYTEST_DONT_REWRITE: pytest would otherwise warn if this was imported before it, since we have a plugin.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otel_traj.capture import flush, instrument, run, tool, uninstrument
    from otel_traj.client import AsyncClient, Client
    from otel_traj.errors import Error, InvalidInputError, NotFoundError, ReplayError, SetupError, UnavailableError
    from otel_traj.formats.exporters.art import art_groups
    from otel_traj.recall.playbook import playbook
    from otel_traj.recall.tool import Recall, search_trajectories
    from otel_traj.replay import replay
    from otel_traj.span_processor import JsonlSink, TrajectorySpanProcessor
    from otel_traj.span_processor.writer import TrajectoryWriter

__all__ = [
    "AsyncClient",
    "Client",
    "Error",
    "InvalidInputError",
    "JsonlSink",
    "NotFoundError",
    "Recall",
    "ReplayError",
    "SetupError",
    "TrajectorySpanProcessor",
    "TrajectoryWriter",
    "UnavailableError",
    "art_groups",
    "flush",
    "instrument",
    "playbook",
    "replay",
    "run",
    "search_trajectories",
    "tool",
    "uninstrument",
]

# Each name loads its module on first use, so that an agent pays only for what it calls.
_MODULES = {
    "capture": ("flush", "instrument", "run", "tool", "uninstrument"),
    "client": ("AsyncClient", "Client"),
    "errors": ("Error", "InvalidInputError", "NotFoundError", "ReplayError", "SetupError", "UnavailableError"),
    "formats.exporters.art": ("art_groups",),
    "span_processor": ("JsonlSink", "TrajectorySpanProcessor"),
    "recall.playbook": ("playbook",),
    "recall.tool": ("Recall", "search_trajectories"),
    "replay": ("replay",),
    "span_processor.writer": ("TrajectoryWriter",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
