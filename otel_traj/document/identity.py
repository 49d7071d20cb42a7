"""Tells apart imported runs that come with the same id.

The first keeps the id. Another has its digest appended, as in `7~3f9c0a1b2c3d4e5f`, then the tag of its reward, as in
`.5e1a9b07`. Equal runs get `-2`, `-3` and so on after that. Stored ids and digests depend on `outline` and
`reward_tag`, so a change to either makes a repeated import add runs.
"""

import hashlib
import re
from collections import Counter

from msgspec.structs import replace

from otel_traj.document.media import as_hashed
from otel_traj.document.messages import Media, Message, Reasoning, Text
from otel_traj.document.record import Trajectory, raw_metadata, read_data, trajectory_id
from otel_traj.document.transcript import main_or_all
from otel_traj.jsontext import dumps_sorted

_RENAMED = re.compile(r"(.+)~([0-9a-f]{16})(\.[0-9a-f]{8})?", re.DOTALL)
CONTENT_ID = re.compile(r"import-[0-9a-f]{32}")
# The `run_type` of a run from a coding agent's session. Its id names it, however far it has got.
SESSION = "session"
# The attribute that holds the digest of a log as it was written, where its reader restated the messages.
GIVEN_DIGEST = "otel_traj.digest"
_DIGEST = re.compile(r"[0-9a-f]{16}")
# Leaves room for the ending within the longest id.
_LONGEST_NAME = 470


def outline(record: Trajectory) -> list[str]:
    """Who said what, and when. Without what may change later: reward, scores, task, tags and sub-agents' files."""
    if not (data := read_data(record.data)) or not data.turns:
        content = {key: value for key, value in (record.data or {}).items() if key != "run_id"}
        return [record.agent_id, dumps_sorted(content).decode()]
    about = data.metadata
    labels = [record.agent_id, about.group, about.user_id, about.conversation_id, about.start_time]
    texts = [*(label or "" for label in labels), dumps_sorted(about.attributes).decode()]
    for turn in main_or_all(data.turns):
        texts += [turn.model or "", *(text for message in turn.messages for text in _texts_of(message))]
    return texts


def _texts_of(message: Message) -> list[str]:
    texts: list[str] = [message.role]
    for part in message.content:
        if isinstance(part, Text | Reasoning):
            texts.append(part.text)
        elif isinstance(part, Media):
            texts.append(part.sha256 or part.uri or part.file_id or "")
        else:
            texts.append(dumps_sorted(as_hashed(part)).decode())
    return texts + [text for call in message.tool_calls for text in (call.function.name, call.function.arguments)]


def digest(record: Trajectory) -> str:
    """A run made of spans is known by its first trace, however far it had got."""
    attributes = raw_metadata(record).get("attributes")
    if isinstance(attributes, dict) and _DIGEST.fullmatch(given := str(attributes.get(GIVEN_DIGEST))):
        return given
    return hashlib.sha256(dumps_sorted(trace_ids(record)[:1] or outline(record))).hexdigest()[:16]


def is_plain_log(record: Trajectory) -> bool:
    """Read from a log, and not changed by a service since."""
    metadata = raw_metadata(record)
    ended_at = metadata.get("end_time") or record.created_at
    return metadata.get("run_type") == "imported" and record.updated_at == ended_at


def reward_tag(record: Trajectory) -> str | None:
    """Tells apart equal rollouts by their rewards. Empty for no reward, and None where the reward shows nothing.

    A service may have changed the reward of what is no plain log. An id that is a hash of content with its times names
    one run already.
    """
    is_named = CONTENT_ID.fullmatch(run_id_of(record) or "") and raw_metadata(record).get("start_time")
    if is_named or not is_plain_log(record):
        return None
    return "" if record.reward is None else "." + hashlib.sha256(dumps_sorted(record.reward + 0.0)).hexdigest()[:8]


def trace_ids(record: Trajectory) -> list[str]:
    found = raw_metadata(record).get("trace_ids")
    return [each for each in found if isinstance(each, str)] if isinstance(found, list) else []


def run_id_of(record: Trajectory) -> str | None:
    """The run id from which the record's id follows, if it has one."""
    run_id = (record.data or {}).get("run_id")
    return run_id if isinstance(run_id, str) and trajectory_id(run_id) == record.id else None


def renamed(record: Trajectory, its_digest: str, number: int = 1) -> Trajectory:
    ending = f"~{its_digest}{reward_tag(record) or ''}" + (f"-{number}" if number > 1 else "")
    if (run_id := run_id_of(record)) is None:
        return replace(record, id=record.id[:_LONGEST_NAME] + ending)
    return replace(record, id=trajectory_id(run_id + ending), data=(record.data or {}) | {"run_id": run_id + ending})


def origin(record: Trajectory) -> tuple[str, str, str | None] | None:
    """The id, digest and reward tag that a renamed record came with. None for others, and for one with a number."""
    run_id = run_id_of(record)
    if not (found := _RENAMED.fullmatch(run_id or record.id)):
        return None
    return trajectory_id(found[1]) if run_id else found[1], found[2], found[3] or reward_tag(record)


class Numbering:
    """Gives each of the runs that are read together an id of its own."""

    def __init__(self) -> None:
        self._firsts: dict[str, tuple[str, str | None]] = {}
        self._counts = Counter[int]()

    def distinct(self, record: Trajectory, file: str = "", *, has_id: bool = False) -> Trajectory:
        """Equal records are separate rollouts, unless an id, a trace or, in another file, a time shows one run."""
        its_digest, tag, number = digest(record), reward_tag(record), 1
        if not (has_id or trace_ids(record)):
            has_time = raw_metadata(record).get("start_time")
            self._counts[key := hash((record.id, its_digest, tag, file if has_time else ""))] += 1
            number = self._counts[key]
        is_first = self._firsts.setdefault(record.id, (its_digest, tag)) == (its_digest, tag) and number == 1
        return record if is_first else renamed(record, its_digest, number)
