"""Gives its whole prompt back to a call that came as a reference to an earlier one. A prompt is never guessed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import pairwise

import msgspec

from otel_traj.dialects import names
from otel_traj.dialects.genai_messages import Memo, read_messages
from otel_traj.dialects.references import Reference, expand
from otel_traj.document import Message
from otel_traj.document.messages import exceeds
from otel_traj.observation import ModelCall, Observation
from otel_traj.otlp import Span
from otel_traj.settings import MIB

# A trace id and a span id.
CallKey = tuple[str, str]
FindBases = Callable[[Collection[CallKey]], Mapping[CallKey, ModelCall]]

# A few bytes of references can stand for any amount, so both a prompt that repeats ranges and a batch have a limit.
_MAX_PROMPT_BYTES = 64 * MIB
_MAX_MESSAGES_A_BATCH = 2**24

_decode = msgspec.json.Decoder(Reference).decode


def with_prompts(observations: Iterable[Observation]) -> dict[CallKey, ModelCall]:
    calls = (item for item in observations if type(item) is ModelCall and item.input is not None)
    return {(call.trace_id, call.span_id): call for call in calls}


def resolve(
    referring: list[tuple[ModelCall, Span]], batch: list[Observation], memo: Memo, find_bases: FindBases | None
) -> list[str]:
    """Fill in these calls of the batch, which may be in any order.

    Returns the span id of the base of each that is left without input, or its own if its reference is malformed.
    """
    missing: list[str] = []
    waiting: dict[CallKey, list[tuple[ModelCall, Reference, list[Message]]]] = defaultdict(list)
    for call, span in referring:
        reference, new = _read_reference(span), read_messages(span.attributes.get(names.NEW_MESSAGES, "[]"), memo)
        if reference is None or new is None:
            missing.append(call.span_id)
        else:
            waiting[reference.trace_id, reference.span_id].append((call, reference, new))
    room = _MAX_MESSAGES_A_BATCH

    def fill_from(bases: Mapping[CallKey, ModelCall]) -> None:
        nonlocal room
        ready = list(bases.values())
        for base in ready:
            for call, reference, new in waiting.pop((base.trace_id, base.span_id), ()):
                if room < 0 or (messages := _expand(reference, base, new)) is None:
                    missing.append(base.span_id)
                    continue
                room -= len(messages)
                call.input, call.tools = messages, base.tools if reference.tools else call.tools
                ready.append(call)

    fill_from(with_prompts(batch))
    # The other bases are those that no call here can give, and then those that one here has failed to give.
    for expected in ({(call.trace_id, call.span_id) for call, _ in referring}, set()):
        if find_bases and (wanted := waiting.keys() - expected):
            fill_from(find_bases(wanted))
    return list(dict.fromkeys([*missing, *(span_id for _, span_id in waiting)]))


def _read_reference(span: Span) -> Reference | None:
    try:
        reference = _decode(span.attributes[names.INPUT_REFERENCE])
    except (TypeError, ValueError, RecursionError):
        return None
    return reference if (reference.trace_id + reference.span_id).isalnum() else None


def _expand(reference: Reference, base: ModelCall, new: list[Message]) -> list[Message] | None:
    messages = expand(reference, base.input or [], new)
    ranges = sorted(piece for piece in reference.pieces if isinstance(piece, tuple))
    repeats = any(later[0] < earlier[1] for earlier, later in pairwise(ranges))
    return None if messages is None or (repeats and exceeds(messages, _MAX_PROMPT_BYTES)) else messages
