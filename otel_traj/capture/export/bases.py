"""The calls that a reader of our spans has had, so that a later call can be written as its difference from one."""

from collections.abc import Collection, Iterator
from itertools import chain, islice, repeat
from typing import NamedTuple, Self

from opentelemetry.trace import SpanContext

from otel_traj.capture.prompts import WrittenPrompt
from otel_traj.dialects.references import Reference, difference

# A reference to a shorter prompt saves too little to be worth the reader's memory.
MIN_BASE_BYTES = 2**12
BASES_LIMIT_BYTES = 64 * 2**20
BASES_LIMIT = 1024

_INDEX_LIMIT = 200_000
# How many bases are compared with a prompt, and how far from its end they are looked for.
_COMPARED = 3
_LAST_MESSAGES = 64
# A call takes its base's place although it lacks this many of its messages.
_DROPPED_MESSAGES = 4


class Difference(NamedTuple):
    """`reference` is None if no base shares enough. Then all messages are new."""

    reference: Reference | None
    new: list[bytes]
    # The conversation that this call continues.
    line: object


class _Base(NamedTuple):
    trace_id: str
    span_id: str
    prompt: WrittenPrompt


class Bases:
    """The latest call of each recent conversation. Each step is atomic, since the spool uses it with no lock."""

    def __init__(self) -> None:
        self._lines: dict[object, _Base] = {}
        self._size_bytes = 0
        # From a message's hash to the last line that added it. Only a hint, so copies share it.
        self._index: dict[int, object] = {}

    def copy(self) -> Self:
        """For a batch, whose calls count as bases only once the reader has them."""
        other = type(self)()
        other._lines, other._size_bytes, other._index = self._lines.copy(), self._size_bytes, self._index
        return other

    def difference(self, prompt: WrittenPrompt) -> Difference:
        messages = prompt.messages
        best, least_bytes = Difference(None, messages, None), prompt.size_bytes - MIN_BASE_BYTES // 2
        for line, base in islice(self._likely(messages, prompt.tools), _COMPARED):
            earlier, has_tools = base.prompt.messages, prompt.tools is not None and prompt.tools == base.prompt.tools
            pieces, new = difference(earlier, messages)
            kept = len(messages) - len(new)
            size_bytes = sum(map(len, new)) + 16 * len(pieces) + (0 if has_tools else len(prompt.tools or b""))
            # The reader refuses a reference that more than doubles its base.
            if size_bytes < least_bytes and kept <= 2 * len(earlier):
                continues = kept >= max(len(earlier) - _DROPPED_MESSAGES, len(earlier) // 2 + 1)
                reference = Reference(base.trace_id, base.span_id, len(earlier), pieces, has_tools)
                best, least_bytes = Difference(reference, new, line if continues else None), size_bytes
                if continues and kept >= len(earlier):
                    break
        return best

    def _likely(self, messages: list[bytes], tools: bytes | None) -> Iterator[tuple[object, _Base]]:
        """By the last messages. The first one and the tools find a base that has only the instructions in common."""
        seen = set()
        for text in chain(islice(reversed(messages), _LAST_MESSAGES), messages[:1], [tools]):
            if (line := self._index.get(hash(text))) not in seen and (base := self._lines.get(line)):
                seen.add(line)
                yield line, base

    def add(self, context: SpanContext, prompt: WrittenPrompt, written: Difference) -> None:
        if prompt.size_bytes < MIN_BASE_BYTES:
            return
        if len(self._index) > _INDEX_LIMIT:
            self._index.clear()
        line = written.line or object()
        self._remove(line)
        self._lines[line] = _Base(f"{context.trace_id:032x}", f"{context.span_id:016x}", prompt)
        self._size_bytes += prompt.size_bytes
        self._index.update(zip(map(hash, written.new if written.line else prompt.messages), repeat(line)))
        if prompt.tools is not None:
            self._index[hash(prompt.tools)] = line
        while len(self._lines) > BASES_LIMIT or (self._size_bytes > BASES_LIMIT_BYTES and len(self._lines) > 1):
            self._remove(next(chain(self._lines), None))

    def forget(self, span_ids: Collection[str]) -> None:
        """Forgets the bases with these span ids, or every base if none has one."""
        for line in [line for line, base in self._lines.items() if base.span_id in span_ids] or list(self._lines):
            self._remove(line)

    def _remove(self, line: object) -> None:
        if (base := self._lines.pop(line, None)) is not None:
            self._size_bytes -= base.prompt.size_bytes
