"""Which runs belong together, which are the same, and on which side of a split they fall."""

import hashlib

from otel_traj import jsontext
from otel_traj.document import Trajectory, read_data
from otel_traj.formats.export.options import Options, Split


def digest(value: object) -> bytes:
    return hashlib.blake2b(jsontext.dumps(value), digest_size=16).digest()


def group_of(trajectory: Trajectory, options: Options) -> dict[str, str] | None:
    if group := _label(trajectory, "group"):
        return {"group": group}
    task = (trajectory.task or "").strip()
    return {"task": task} if task and options.group_by_task else None


def split_of(trajectory: Trajectory, options: Options) -> Split:
    """By a hash and not by chance, so that a later export with more runs moves no group to the other side."""
    if not options.validation_share:
        return "train"
    # A conversation's later runs hold its earlier ones as context.
    together = group_of(trajectory, options) or _label(trajectory, "conversation_id") or trajectory.id
    return "validation" if int.from_bytes(digest(together)) < options.validation_share * 2**128 else "train"


def fingerprint(trajectory: Trajectory) -> bytes:
    """Equal for runs with the same tools and messages, whatever their ids, times and scores."""
    data = read_data(trajectory.data)
    if data is None:
        return digest(trajectory.data or trajectory.id)
    said = [
        (turn.thread, message.role, message.context, message.content, [call.function for call in message.tool_calls])
        for turn in data.turns
        for message in turn.messages
    ]
    # Runs whose content was not recorded only look alike.
    return digest((data.tools, said) if any(content for _, _, _, content, _ in said) else trajectory.id)


def _label(trajectory: Trajectory, name: str) -> str | None:
    metadata = trajectory.data.get("metadata") if trajectory.data else None
    value = metadata.get(name) if isinstance(metadata, dict) else None
    return value if isinstance(value, str) else None
