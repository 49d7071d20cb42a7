"""OpenClaw's sessions, whose entries are pi's.

Each of its agents has them in `agent/openclaw-agent.sqlite`. Older versions wrote `sessions/*.jsonl`.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cramjam

from otel_traj import jsontext
from otel_traj.formats.files import databases
from otel_traj.formats.files.sources import Source
from otel_traj.formats.importers.protocol import Agent, Found, entries, folder_from
from otel_traj.formats.importers.sessions import pi
from otel_traj.formats.importers.sessions.events import Event, Session
from otel_traj.formats.importers.sessions.sub_agents import Child, nested
from otel_traj.providers.values import mapping, text

Record = dict[str, Any]

# A window is one session. Those of a chat share its key.
_WINDOWS = """
    select session_windows.*, (
        select max(seq) from transcript_events where session_id = session_windows.session_id
    ) as last_seq from session_windows order by created_at
"""
_NOT_MODELS = ("delivery-mirror", "gateway-injected")
_FILE_NAME = re.compile(r"[^.]+\.jsonl(\.reset\..+)?")
# What OpenClaw puts before a message: where it came from, and when.
_ENVELOPE = re.compile(
    r"\A(\s*[^\n]*(⟦openclaw:ctx⟧|\(untrusted[^)\n]*\):)\n```json\n.*?\n```"
    r"|\s*\[[A-Za-z]{3} \d{4}-\d\d-\d\d \d\d:\d\d[^\]\n]*\])+",
    re.S,
)


def _discover(folder: Path) -> Iterator[Found]:
    yield from (Found(path, [databases.log_of(path)]) for path in folder.glob("agents/*/agent/openclaw-agent.sqlite"))
    yield from (Found(path) for path in folder.glob("agents/*/sessions/*.jsonl*") if _FILE_NAME.fullmatch(path.name))


AGENT = Agent("openclaw", lambda: folder_from("OPENCLAW_STATE_DIR", ".openclaw"), _discover)


def detect(source: Source) -> bool:
    if not pi.detect(source):
        return databases.has_tables(source, "session_windows", "transcript_events")
    is_in_its_folder = source.path and source.path.absolute().match(".openclaw*/agents/*/sessions/*")
    return bool(is_in_its_folder) or any(map(_is_marked, source.samples))


def _is_marked(entry: Record) -> bool:
    is_its_note = str(entry.get("customType")).startswith(("openclaw", "model-snapshot"))
    return is_its_note or "__openclaw" in mapping(entry.get("message")) or ".openclaw" in str(entry.get("cwd"))


def read(source: Source) -> Iterator[Session]:
    if source.path and databases.is_database(source):
        yield from databases.until_error(source, _stored_sessions(source, source.path))
    elif pi.is_header(header := next(records := entries(source), {})):
        yield Session(AGENT.name, str(header["id"]), pi.events(header, map(_as_pi, records), _task))


def _stored_sessions(source: Source, path: Path) -> Iterator[Session]:
    with databases.opened(path) as database:
        by_parent: dict[str | None, list[Record]] = defaultdict(list)
        latest: dict[str | None, str] = {}
        for window in map(dict, database.execute(_WINDOWS).fetchall()):
            if window["last_seq"] is not None:
                by_parent[latest.get(window.get("spawned_by"))].append(window)
                latest[window["session_key"]] = window["session_id"]

        def events(window: Record, *, is_child: bool = False) -> Iterator[Event]:
            own = by_parent[window["session_id"]]
            children = [
                Child(w["session_id"], text(w.get("display_name")), w["created_at"], partial(events, w, is_child=True))
                for w in own
            ]
            child_ids, callers = {w["session_key"]: w["session_id"] for w in own}, dict[str, str]()

            def noted(entry: Record) -> Record:
                message = mapping(entry.get("message"))
                if child_id := child_ids.get(text(mapping(message.get("details")).get("childSessionKey"))):
                    callers.setdefault(child_id, text(message.get("toolCallId")) or "")
                return _as_pi(entry, is_child=is_child)

            records = _stored_entries(database, window["session_id"])
            header = next(records, {}) | {"id": window["session_id"]}
            yield from nested(pi.events(header, map(noted, records), _task), children, callers)

        def version(window: Record) -> str:
            own = f"{window['last_seq']} {window.get('transcript_updated_at')}"
            return " ".join([own, *map(version, by_parent[window["session_id"]])])

        for window in sorted(by_parent[None], key=lambda window: -window["updated_at"]):
            stored = databases.until_error(source, events(window))
            yield Session(AGENT.name, window["session_id"], stored, version(window))


def _stored_entries(database: sqlite3.Connection, session_id: str) -> Iterator[Record]:
    query = "select * from transcript_events where session_id = ? order by seq"
    for row in map(dict, database.execute(query, [session_id]).fetchall()):
        try:
            given = row["event_json"] or bytes(cramjam.zstd.decompress(row["event_zstd"])).decode(errors="replace")
        except cramjam.DecompressionError as error:
            raise sqlite3.DataError(f"entry {row['seq']} of session {session_id} is damaged") from error
        yield mapping(jsontext.parsed(given))


def _as_pi(entry: Record, *, is_child: bool = False) -> Record:
    """Adapts an entry for pi's reader: a reply's copy for a chat is no model call, a sub-agent's report no request."""
    message = mapping(entry.get("message"))
    is_mirror = any(key in message for key in ("openclawDeliveryMirror", "openclawMessageToolMirror"))
    if is_mirror or (message.get("provider") == "openclaw" and message.get("model") in _NOT_MODELS):
        return entry | {"type": "custom"}
    if mapping(message.get("provenance")).get("kind") == "inter_session" and not is_child:
        return entry | {"message": message | {"role": "custom"}}
    return entry


def _task(sent: str) -> str:
    return _ENVELOPE.sub("", sent)
