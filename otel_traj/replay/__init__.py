"""Runs the application's own code against a recorded run. docs/replay.md is the manual.

Start with `replayer.py`, which answers each request from the runs that `recording.py` loads. It finds the matching call
with `index.py`, by the rules in `comparing.py` and `ids_and_times.py`, and `tools.py` rebuilds tools' results.
`block.py` connects a replayer to capture's hooks in this process, and `remote.py` to those in child processes.
`effects.py` has the assertions for tests, and `saving.py` writes a run as a test.
"""

import sys
from collections.abc import Collection
from types import ModuleType

from otel_traj.recall.tool import service_url
from otel_traj.replay.block import ReplayBlock
from otel_traj.replay.recording import Recording, Replayable
from otel_traj.replay.replayer import Live, Replayer

__all__ = ["replay"]


def replay(
    run: Replayable,
    *,
    live: Live = None,
    run_tools: bool | Collection[str] = False,
    live_tools: bool = False,
    ignore: Collection[str] = (),
    allow: Collection[str] = (),
) -> ReplayBlock:
    """Answer the model calls and `@tool` calls of a `with` block from `run`: a file, an id, a record, or a list.

    No request reaches a model, and nothing is stored. Other tools are the application's own code, and do run.
    `live` is the number of a turn, or "difference": from there on the model is asked, and the run is stored as a fork.
    `run_tools` names `@tool` functions that do run, or is True for all. With `live_tools` all run in a fork.
    `ignore` lists what may differ: "model", "system", "tools", "times", "ids", "settings", or one setting.
    `allow` lists the ends of paths that may be reached, such as "/embeddings".

    Raises InvalidInputError for a run that is not exact. The block raises ReplayError if the program differs from it.
    """
    replayer = Replayer(Recording.load(run, url=service_url()), live=live, ignore=ignore, allow=allow)
    return ReplayBlock(replayer, run_tools, live_tools)


class _Callable(ModuleType):
    """Makes this package callable, since importing it replaces the function `otel_traj.replay` with the package."""

    __call__ = staticmethod(replay)


sys.modules[__name__].__class__ = _Callable
