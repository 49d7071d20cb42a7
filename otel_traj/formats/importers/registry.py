"""Finds files, and hands each to the first format that knows it."""

import filecmp
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from otel_traj import pipeline
from otel_traj.document.identity import Numbering
from otel_traj.document.scores import RewardRange
from otel_traj.formats.files.json_values import Broken, is_cut_short, json_values
from otel_traj.formats.files.sources import Fault, FileSet, Item, Record, Source
from otel_traj.formats.importers import atif, chat_logs, documents, otlp, spool
from otel_traj.formats.importers.benchmarks import mini_swe_agent, openhands, swe_agent, tau2
from otel_traj.formats.importers.dumps import console, jaeger, langfuse, phoenix
from otel_traj.formats.importers.letta import code_store, code_stream, code_transcript, trajectory_v1
from otel_traj.formats.importers.protocol import Format
from otel_traj.formats.importers.sessions import claude_code, codex, copilot_cli, gemini_cli, openclaw, opencode, pi
from otel_traj.formats.importers.sessions.events import Session
from otel_traj.formats.importers.sessions.runs import runs_of
from otel_traj.observation import Observation

# Any conversation may quote an OTLP request, so OTLP's JSON comes last.
FORMATS = [
    Format("OTLP in protobuf", otlp.is_protobuf, otlp.read_protobuf_file),
    Format("the Collector's file output", otlp.is_framed, otlp.read_frames),
    # These three have one shape, and each is told from the next by its marks.
    Format("OpenClaw's sessions", openclaw.detect, openclaw.read, openclaw.AGENT),
    Format("pi's sessions", pi.detect, pi.read, pi.AGENT),
    code_store.FORMAT,
    Format("Letta Code's transcript.jsonl", code_transcript.detect, code_transcript.read, code_transcript.AGENT),
    Format("Letta Code's stream-json", code_stream.detect, code_stream.read),
    Format("Claude Code's sessions", claude_code.detect, claude_code.read, claude_code.AGENT),
    Format("Gemini CLI's sessions", gemini_cli.detect, gemini_cli.read, gemini_cli.AGENT),
    Format("Codex's sessions", codex.detect, codex.read, codex.AGENT),
    Format("OpenCode's sessions", opencode.detect, opencode.read, opencode.AGENT),
    Format("Copilot CLI's sessions", copilot_cli.detect, copilot_cli.read, copilot_cli.AGENT),
    Format("trajectory documents", documents.detect, documents.read),
    Format("ATIF", atif.detect, atif.read),
    Format("Jaeger's JSON", jaeger.detect, jaeger.read),
    Format("Langfuse's exports", langfuse.detect, langfuse.read),
    Format("Phoenix's spans", phoenix.detect, phoenix.read),
    Format("Python's console exporter", console.detect, console.read),
    Format("JavaScript's console exporter", console.is_from_node, console.read_from_node),
    Format("Letta's trajectory v1", trajectory_v1.detect, trajectory_v1.read),
    Format("SWE-agent", swe_agent.detect, swe_agent.read),
    Format("mini-swe-agent", mini_swe_agent.detect, mini_swe_agent.read),
    Format("OpenHands", openhands.detect, openhands.read),
    Format("tau2-bench", tau2.detect, tau2.read),
    Format("chat logs", chat_logs.detect, chat_logs.read),
    Format("OTLP in JSON", otlp.is_json, otlp.read_json_file),
]

_DUMP_SUFFIXES = {".pb", ".binpb", ".proto", ".protobuf", ".otlp", ".bin"}
_START_BYTES = 2**20


def read_paths(
    paths: Sequence[Path], on_read: Callable[[int], None] | None = None, spooled: list[Observation] | None = None
) -> Iterator[Item]:
    """All that the files hold, a record at a time. A file of no known format is a fault, unless a folder held it.

    What `run --output` left is added to `spooled`, for a caller that assembles spans. Without that it comes as records.
    """
    named, file_set = set(paths), FileSet(files_in(paths))
    numbering, copies = Numbering(), _Copies()
    session_runs: set[str] = set()
    for path in file_set.files:
        is_meant = path in named or path.name == code_store.FILE_NAME or _DUMP_SUFFIXES & set(path.suffixes)
        source = Source.of_file(path, on_read)
        source.path, source.file_set = path if path.is_file() else None, file_set
        if original := copies.original_of(source):
            yield Fault(f"{path}: the same file as {original}.", is_foreign=True)
            continue
        record_count, is_silent = 0, True
        for item in source.with_damage(_read(source)):
            if isinstance(item, Session):
                for run in runs_of(item):
                    is_silent = False
                    # A fork repeats the runs of its parent.
                    if run.id not in session_runs:
                        session_runs.add(run.id)
                        yield Record(source.place, run)
                continue
            is_silent = False
            if isinstance(item, Record):
                record_count += 1
                yield item._replace(trajectory=numbering.distinct(item.trajectory, source.place, has_id=item.has_id))
            else:
                yield Fault(item.message) if is_meant and isinstance(item, Fault) and not item.is_unfinished else item
        if is_silent and path in named and not spool.detect(source):
            known = next((f"is in a known format ({each.name})" for each in FORMATS if each.detect(source)), "is empty")
            yield Fault(f"{source.place}: it {known}, and holds no model call of its own.", is_foreign=True)
        copies.note(source, record_count)
    if spooled is not None:
        spooled += file_set.observations
    elif file_set.observations:
        for trajectory in pipeline.trajectories_of(file_set.observations, RewardRange.from_environment()):
            yield Record(trajectory.id, trajectory)


class _Copies:
    """Finds a file of runs that is given twice. Equal files of one run each are separate rollouts."""

    def __init__(self) -> None:
        self._by_real_path: dict[Path, Path] = {}
        self._by_start: dict[int, list[Path]] = {}

    def note(self, source: Source, record_count: int) -> None:
        if source.path and record_count:
            self._by_real_path[source.path.resolve()] = source.path
            if record_count > 1:
                self._by_start.setdefault(hash(source.head[:_START_BYTES]), []).append(source.path)

    def original_of(self, source: Source) -> Path | None:
        if not (path := source.path):
            return None
        alike = self._by_start.get(hash(source.head[:_START_BYTES]), [])
        copied = (earlier for earlier in alike if filecmp.cmp(earlier, path, shallow=False))
        return self._by_real_path.get(path.resolve()) or next(copied, None)


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    """The paths, with each folder replaced by the files under it that are not hidden."""
    for path in paths:
        if not path.is_dir():
            yield path
        elif conversations := code_store.files_in_store(path):
            # The rest of a Letta Code store is settings, memory and keys.
            yield from conversations
        else:
            found = (file for file in path.rglob("*") if file.is_file())
            yield from sorted(f for f in found if not any(part.startswith(".") for part in f.relative_to(path).parts))


def _read(source: Source) -> Iterator[Item | Session]:
    if spool.detect(source):
        yield from spool.read(source)
    elif known := next((known for known in FORMATS if known.detect(source)), None):
        yield from known.read(source)
    elif source.head_text.strip() not in ("", "{}", "[]"):
        yield Fault(_broken_start(source) or f"{source.place}: {_why_no_run(source)}", is_foreign=True)


def _broken_start(source: Source) -> str | None:
    line, first = next(json_values([source.head_text]), (0, None))
    if not (isinstance(first, Broken) and first.text.startswith("{")):
        return None
    if len(source.head) >= _START_BYTES and is_cut_short(first.text, 0):
        return None
    return f"{source.place}:{line}: broken JSON ({first.reason}), so it is not a known format."


def _why_no_run(source: Source) -> str:
    first = next(iter(source.samples), {})
    if "$defs" in first or "json-schema.org" in str(first.get("$schema")) or {"type", "properties"} <= first.keys():
        return "it is a JSON Schema, which describes data and holds no run."
    if source.path and source.path.suffix.lower() in (".csv", ".tsv"):
        return "not a known format. A table's first line must name its columns as Langfuse or Phoenix exports them."
    keys = ", ".join(f"{key!r:.40}" for key in islice(first, 3)) + (" and more" if len(first) > 3 else "")
    seen = f" Its JSON has the keys {keys}, and no messages or spans, so it holds no run." if first else ""
    return f"not a known format. Tried {', '.join(known.name for known in FORMATS)}.{seen}"
