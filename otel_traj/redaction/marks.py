"""What stands in the place of something that was removed. Stored data holds these, so their form never changes."""

import hashlib
import re
from collections.abc import Iterable

from otel_traj import jsontext

OPENING = "[REDACTED:"
MARK = re.compile(r"\[REDACTED:(?:id:[0-9a-f]{24}|[a-z_]{1,24})\]")

_ENCODED_OPENING = OPENING.encode()
_CUT = re.compile(rb"\[cut from \d+ characters\]")


def mark(kind: str) -> str:
    return f"{OPENING}{kind}]"


def pseudonym(name: str) -> str:
    """Stands for a whole id. It depends on no setting, so a filter finds it whichever rule hit the id, and wherever."""
    return mark(f"id:{hashlib.sha256(jsontext.plain_text(name).encode()).hexdigest()[:24]}")


def holds_mark(values: Iterable[object]) -> bool:
    return any(_ENCODED_OPENING in jsontext.dumps(value) for value in values)


def holds_cut(value: object) -> bool:
    """Whether capture shortened a text in it."""
    return _CUT.search(jsontext.dumps(value)) is not None
