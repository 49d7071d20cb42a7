"""ATIF files, and the references between them. A run that is spread over several is read once, from its first."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from otel_traj.document import Trajectory
from otel_traj.errors import InvalidInputError
from otel_traj.formats.atif.fields import Object
from otel_traj.formats.atif.reading import Document, continuation_reference, read_document
from otel_traj.formats.json_values import json_values
from otel_traj.formats.records import record_at
from otel_traj.formats.sources import Fault, Pool, Record, Source

_NAMES_ATIF = re.compile(r'"schema_version"\s*:\s*"ATIF', re.IGNORECASE)
_OPENS_STEPS = re.compile(r'"steps"\s*:\s*\[\s*\{')
_ID_KEYS = ("trajectory_id", "session_id")


def detect(source: Source) -> bool:
    """A document may be longer than the head, or broken, so the text counts too."""
    text = source.head_text
    if any(_is_atif(sample) for sample in source.samples):
        return True
    return bool(_NAMES_ATIF.search(text) or (_OPENS_STEPS.search(text) and re.search(r'"source"\s*:\s*"agent"', text)))


def _is_atif(value: Any) -> bool:
    return isinstance(value, dict) and "steps" in value and "agent" in value


def read(source: Source) -> Iterator[Record | Fault]:
    links = _links(source.pool)
    path = source.path and source.path.resolve()
    if path in links.referred_to:
        return
    for line, value in json_values(source.text(exact=True)):
        yield record_at(f"{source.place}:{line}", value, lambda root: links.read(Document(root, path)))


class _Links:
    """Finds a referred file by its path, else by its id among the files given from the same folder."""

    def __init__(self, pool: Pool) -> None:
        self._by_id: dict[tuple[Path, str, str], list[Path]] = defaultdict(list)
        references: dict[Path, list[Object]] = {}
        # A pipe can be read only once.
        files = dict.fromkeys(file.resolve() for file in pool.files if file.is_file())
        for path in files if len(files) > 1 else ():
            if value := _only_document(path):
                for key in filter(value.get, _ID_KEYS):
                    self._by_id[path.parent, key, str(value[key])].append(path)
                if found := list(_references(value)):
                    references[path] = found
        targets = {path: {self._locate(path, each) for each in found} for path, found in references.items()}
        referred = {target for found in targets.values() for target in found}
        # Files that only refer to each other in a circle, or whose first is broken, are read on their own.
        self.referred_to: set[Path] = set()
        for first in (path for path in targets if path not in referred and targets[path] != {None}):
            with suppress(InvalidInputError, RecursionError):
                opened: dict[Path, Document | None] = {}
                self.read(Document(_only_document(first) or {}, first), opened)
                self.referred_to |= {path for path, document in opened.items() if document} - {first}

    def read(self, root: Document, opened: dict[Path, Document | None] | None = None) -> Trajectory:
        documents = {} if opened is None else opened
        if root.path:
            documents[root.path] = root

        def find(holder: Document, reference: Object) -> Document | None:
            if not (path := holder.path and self._locate(holder.path, reference)):
                return None
            if path not in documents:
                value = _only_document(path)
                documents[path] = Document(value, path) if value else None
            return documents[path]

        return read_document(root, find)

    def _locate(self, holder: Path, reference: Object) -> Path | None:
        folder = holder.parent
        if isinstance(given := reference.get("trajectory_path"), str):
            given = given.replace("\\", "/")
            # Files are often moved together, and a reference never leads out of its file's folder.
            for relative in (given, given.rpartition("/")[2]):
                with suppress(OSError, ValueError):
                    path = Path(os.path.realpath(folder / relative))
                    if path.is_relative_to(folder) and path.is_file() and path != holder:
                        return path
        key = next(filter(reference.get, _ID_KEYS), "")
        found = [path for path in self._by_id.get((folder, key, str(reference.get(key))), []) if path != holder]
        return found[0] if len(found) == 1 else None


_links = lru_cache(maxsize=1)(_Links)


def _only_document(path: Path) -> Object | None:
    source = Source.of_file(path)
    values = [value for _, value in islice(json_values(source.text(exact=True)), 2)] if detect(source) else []
    return values[0] if len(values) == 1 and _is_atif(values[0]) else None


def _references(value: Any) -> Iterator[Object]:
    """Those of a document that has not been checked yet."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), list):
            waiting += item
        elif isinstance(item, dict):
            if continuation := continuation_reference(item):
                yield continuation
            if "trajectory_path" in item:
                yield item
            inner = ("steps", "observation", "results", "subagent_trajectory_ref", "subagent_trajectories")
            waiting += [item[key] for key in inner if key in item]
