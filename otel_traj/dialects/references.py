"""A prompt as its difference from an earlier call's, which is how capture sends a long one to an otel-traj service."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

from msgspec import Struct

from otel_traj.document.fingerprints import shared_length

T = TypeVar("T")

# A range of the earlier call's messages, or a number of new ones.
Piece = tuple[int, int] | int


class Reference(Struct, frozen=True, omit_defaults=True):
    """Names the earlier call, the base, which had `count` messages. `tools` says that its tools are this call's too."""

    trace_id: str
    span_id: str
    count: int
    pieces: list[Piece]
    tools: bool = False


def difference(base: Sequence[Hashable], messages: Sequence[T]) -> tuple[list[Piece], list[T]]:
    """The pieces that make `messages` of `base`, and the messages that `base` lacks."""
    at = shared_length(base, messages)
    pieces: list[Piece] = [(0, at)] if at else []
    new: list[T] = []
    # Mostly the base has nothing further. Of equal messages, the first counts.
    positions = dict(zip(reversed(base[at:]), range(len(base) - 1, at - 1, -1), strict=True))
    while at < len(messages):
        start = positions.get(messages[at])
        if start is None:
            new.append(messages[at])
            pieces.append(pieces.pop() + 1 if pieces and isinstance(pieces[-1], int) else 1)  # type: ignore[operator]
            at += 1
        else:
            length = shared_length(base[start:], messages[at:])
            pieces.append((start, start + length))
            at += length
    return pieces, new


def expand(reference: Reference, base: Sequence[T], new: Sequence[T]) -> list[T] | None:
    """The whole input. None if the reference does not fit these messages."""
    if len(base) != reference.count:
        return None
    messages: list[T] = []
    used = 0
    for piece in reference.pieces:
        if isinstance(piece, int) and piece >= 0:
            messages += new[used : used + piece]
            used += piece
        elif isinstance(piece, tuple) and 0 <= piece[0] <= piece[1] <= len(base):
            messages += base[piece[0] : piece[1]]
        else:
            return None
        # Repeated ranges would let a few small spans make a history of any size.
        if len(messages) > 2 * len(base) + len(new):
            return None
    return messages if used == len(new) else None
