"""The versions of a playbook that the service offers, and which one a run gets. Agents and the service choose alike."""

import hashlib
import os
from pathlib import Path

from msgspec import Struct, field

from otel_traj.dialects import names

# How often this process has changed a playbook. What `playbook()` cached before a change is out of date.
changes = 0


def note_change() -> None:
    global changes
    changes += 1


def repository_of(folder: Path) -> Path | None:
    """The root of its Git repository, which takes no rule from outside itself."""
    # Another user's folder may be closed to us, and then Path.exists() raises.
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


class VersionText(Struct):
    """Version 0 is no playbook."""

    version: int = 0
    text: str = ""


class Candidate(Struct):
    """The version on trial, which `share` of the runs get."""

    version: int
    text: str
    trial: str
    share: float


class Offer(Struct):
    """All that an agent needs to choose each run's text by itself."""

    current: VersionText = field(default_factory=VersionText)
    candidate: Candidate | None = None

    def assign(self, conversation_id: str | None, run_id: str | None) -> tuple[VersionText, dict[str, str | int]]:
        """The version for a run, and the span attributes that record it. With neither id, the run is in no trial."""
        given, attributes = self.current, dict[str, str | int]()
        if (candidate := self.candidate) and (unit := conversation_id or run_id):
            # The trial's id is random, so the side says nothing of the unit, nor of its side in another trial.
            digest = hashlib.sha256(f"{candidate.trial} {unit}".encode(errors="replace")).digest()
            if int.from_bytes(digest[:8]) < candidate.share * 2**64:
                given = VersionText(candidate.version, candidate.text)
            attributes[names.PLAYBOOK_TRIAL] = candidate.trial
            if conversation_id:
                attributes[names.PLAYBOOK_UNIT] = f"c{digest[8:14].hex()}"
        return given, {names.PLAYBOOK_VERSION: given.version, **attributes}
