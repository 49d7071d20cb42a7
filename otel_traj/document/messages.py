"""Messages and their parts. They are shared between calls and never changed in place."""

import base64
import binascii
import hashlib
from collections.abc import Iterable, Sized
from typing import Any, Literal

from msgspec import Struct, field

Role = Literal["system", "user", "assistant", "tool"]

# Size and hash alone remain of a larger file.
MAX_MEDIA_BYTES = 20 * 2**20
# A file up to this size stays within its document at rest, and so in lists.
SMALL_MEDIA_BYTES = 4096

# From about this size, it pays to remember a prompt for the calls that will repeat it, and to store it apart.
LONG_PROMPT_BYTES = 16_384
# Rough sizes, so that a prompt need not be encoded to be measured.
_MESSAGE_BYTES = 64
_TOOL_BYTES = 512
_OTHER_PART_BYTES = 1024

# The stop reasons of a reply that the model itself ended. Chat logs and some producers give none.
NATURAL_ENDINGS = ("end_turn", "tool_calls", None)

_NOTES = frozenset(
    {"annotations", "citations", "stop_details", "citation_metadata", "grounding_metadata", "url_context_metadata"}
)


class Text(Struct, frozen=True, omit_defaults=True, tag="text"):
    """Text. `refusal` marks a model's refusal to answer. `phase` tells its commentary from its final answer."""

    text: str
    refusal: bool = False
    phase: str | None = None


class Reasoning(Struct, frozen=True, omit_defaults=True, tag="reasoning"):
    """A model's thinking. `signature` is the provider's opaque or encrypted form of it."""

    text: str
    signature: str | None = None


class Media(Struct, frozen=True, omit_defaults=True, tag="media"):
    """An image, sound, video or file: by reference, inline as base64 `data`, or by size and hash alone."""

    modality: str
    mime_type: str | None = None
    uri: str | None = None
    file_id: str | None = None
    data: str | None = None
    size_bytes: int | None = None
    sha256: str | None = None

    @classmethod
    def from_base64(cls, modality: str, mime_type: str | None, data: str) -> "Media":
        try:
            raw = base64.urlsafe_b64decode(data + "==")
        except (binascii.Error, ValueError):
            raw = data.encode()
        kept = data if len(raw) <= SMALL_MEDIA_BYTES else _standard(data, raw) if len(raw) <= MAX_MEDIA_BYTES else None
        return cls(modality, mime_type, data=kept, size_bytes=len(raw), sha256=hashlib.sha256(raw).hexdigest())

    @classmethod
    def from_uri(cls, modality: str, mime_type: str | None, uri: str) -> "Media":
        if not uri.startswith("data:"):
            return cls(modality, mime_type, uri=uri)
        header, _, data = uri.partition(",")
        return cls.from_base64(modality, header.removeprefix("data:").split(";")[0] or mime_type, data)

    @property
    def is_elided(self) -> bool:
        return self.sha256 is not None and self.data is None


def _standard(data: str, raw: bytes) -> str | None:
    """One spelling for each file, so that its copies are equal. None if `data` was not the base64 of `raw`."""
    if (standard := base64.b64encode(raw).decode()) == data:
        return data
    bare = "".join(data.split()).replace("-", "+").replace("_", "/").rstrip("=")
    # The last character has bits to spare.
    return standard if bare[:-1] == standard.rstrip("=")[:-1] else None


class Other(Struct, frozen=True, tag="other"):
    """A part of any other kind, such as a tool that the provider ran itself, kept as it was sent."""

    kind: str
    value: Any

    @property
    def is_note(self) -> bool:
        """Whether the provider added this to a reply, as it does citations. The model did not write it."""
        return self.kind in _NOTES


Part = Text | Reasoning | Media | Other


class Function(Struct, frozen=True, omit_defaults=True):
    """`arguments` is the text that the model wrote: JSON, unless the model got it wrong."""

    name: str
    arguments: str
    namespace: str | None = None


class ToolCall(Struct, frozen=True, kw_only=True):
    """A model's request to run a tool."""

    id: str | None = None
    type: Literal["function"] = "function"
    function: Function


class Message(Struct, frozen=True, omit_defaults=True):
    """One message. A tool message is one result; `context` marks history that this run did not produce."""

    role: Role
    content: list[Part]
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_call_id: str | None = None
    is_error: bool | None = None
    name: str | None = None
    sent_as: str | None = None
    context: bool = False
    message_id: str | None = None
    timestamp: str | None = None

    @property
    def text(self) -> str:
        """Parts are pieces of one text, except those with a phase, which the model sent as separate messages."""
        pieces: list[str] = []
        for part in self.content:
            if isinstance(part, Text):
                pieces.append(f"\n\n{part.text}" if part.phase and pieces else part.text)
        return "".join(pieces)


def is_long_prompt(messages: Iterable[Message], tools: Sized | None) -> bool:
    return exceeds(messages, LONG_PROMPT_BYTES - _TOOL_BYTES * len(tools or ()))


def exceeds(messages: Iterable[Message], size_bytes: int) -> bool:
    """Whether the messages take more than about that many bytes. It looks no further than it must."""
    for message in messages:
        size_bytes -= _MESSAGE_BYTES
        for part in message.content:
            if type(part) is Text or type(part) is Reasoning:
                size_bytes -= len(part.text)
            else:
                size_bytes -= len(part.data or part.uri or "") if isinstance(part, Media) else _OTHER_PART_BYTES
        for call in message.tool_calls:
            size_bytes -= len(call.function.arguments)
        if size_bytes < 0:
            return True
    return False
