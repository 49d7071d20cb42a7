"""What a format gives to `import`, `convert` and `watch`, and the helpers that readers of sessions share."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from otel_traj.formats.files.json_values import Broken, json_values
from otel_traj.formats.files.sources import Fault, Item, Source
from otel_traj.formats.importers.sessions.events import Session

_UNFINISHED = "It is the last line: if the agent is still writing, read the file again later."


class Found(NamedTuple):
    """A file to read. It is read again when it or one of `others` changes, such as a sub-agent's file."""

    path: Path
    others: Sequence[Path] = ()


class Agent(NamedTuple):
    """A program that keeps sessions on disk. `folder` gives its own folder, and `discover` the sessions in that."""

    name: str
    folder: Callable[[], Path]
    discover: Callable[[Path], Iterable[Found]]


class Format(NamedTuple):
    name: str
    detect: Callable[[Source], bool]
    read: Callable[[Source], Iterator[Item | Session]]
    agent: Agent | None = None


def folder_from(variable: str, default: str) -> Path:
    """The folder that an environment variable names, else `default` in the home folder."""
    return Path(os.environ.get(variable) or Path.home() / default).expanduser()


def entries(source: Source) -> Iterator[dict[str, Any]]:
    """The objects in a session's file. A broken line is named, unless it is unfinished and will be read again."""
    broken, unfinished = None, None
    for line, value in json_values(source.text()):
        if broken:
            source.report(broken)
        broken = unfinished = None
        if isinstance(value, Broken):
            broken = Fault(f"{source.place}:{line}: broken JSON ({value.reason}).", is_foreign=True)
            unfinished = None if value.text.endswith("\n") else f"{broken.message} {_UNFINISHED}"
        else:
            yield value
    if broken and not unfinished:
        source.report(broken)
    elif unfinished and not source.is_followed:
        source.report(Fault(unfinished, is_foreign=True, is_unfinished=True))


def entries_beside(main: Source, path: Path) -> Iterator[dict[str, Any]]:
    """The entries of another file of the session, such as a sub-agent's. Its faults are reported with `main`'s."""
    other = Source.of_file(path)
    other.is_followed = main.is_followed
    for item in other.with_damage(entries(other)):
        if isinstance(item, Fault):
            main.report(item)
        else:
            yield item
