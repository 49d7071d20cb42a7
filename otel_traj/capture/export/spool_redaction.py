"""Reduces a span to what the output of `otel-traj run` will hold, before it reaches the disk. Loaded on request."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from otel_traj import pipeline
from otel_traj.capture.export.bases import Bases, Difference
from otel_traj.capture.export.batches import attributes_of, with_attributes
from otel_traj.capture.guard import warn_once
from otel_traj.capture.prompts import WrittenPrompt, json_array, prompt_beside
from otel_traj.dialects import names
from otel_traj.errors import SetupError
from otel_traj.formats.importers import spool
from otel_traj.observation import ModelCall, Observation
from otel_traj.otlp import read_sdk_spans
from otel_traj.redaction import Redactor
from otel_traj.redaction.marks import holds_mark
from otel_traj.redaction.redactor import as_altered


def settings_to_pass_on() -> str:
    """The command's own, since its program may change the variables, or its folder."""
    get = os.environ.get
    path = get("OTEL_TRAJ_REDACT_PATTERNS_FILE")
    path = path and str(Path(path).expanduser().absolute())
    return json.dumps([get("OTEL_TRAJ_REDACT"), get("OTEL_TRAJ_REDACT_PATTERN"), path])


class LineWriter:
    """Writes a call as its difference from an earlier one in the same file."""

    def __init__(self, settings: str | None) -> None:
        """`settings` are those of `otel-traj run`. If the program has removed them, its own variables count."""
        kinds, pattern, path = json.loads(settings or settings_to_pass_on())
        try:
            redactor = Redactor.parse(kinds, pattern, path)
        except SetupError as error:
            warn_once("Your patterns will be applied to the output, but not to the spans that wait for it. %s", error)
            redactor = Redactor.parse(kinds)
        self._redactor = redactor.for_an_agents_threads()
        self._file = "", Bases()
        # The hashes of the messages and tools that were redacted.
        self._marked: set[int] = set()

    def write(self, span: ReadableSpan, path: str, append: Callable[[str, bytes], None]) -> None:
        prompt, attributes = prompt_beside(span), attributes_of(span)
        # A joined provider's span may have been cut, and then its reply fits only its own prompt.
        is_cut = names.INPUT_MESSAGES in attributes and names.ALTERED in attributes
        if prompt is None or span.context is None or (is_cut and not prompt.is_redacted):
            if found := self._observe(span):
                append(path, spool.write_line(found))
            return
        if (file := self._file)[0] != path:
            file = self._file = path, Bases()
        attributes.pop(names.TOOL_DEFINITIONS, None)
        written = file[1].difference(prompt)
        call = self._call(span, attributes, prompt, written)
        if written.reference and call and len(call.input or ()) != len(written.new):
            written = Difference(None, prompt.messages, None)
            call = self._call(span, attributes, prompt, written)
        if call is not None:
            append(path, spool.write_line([call], written.reference))
            if len(call.input or ()) == len(written.new):
                file[1].add(span.context, prompt, written)

    def _call(
        self, span: ReadableSpan, attributes: dict[str, Any], prompt: WrittenPrompt, written: Difference
    ) -> ModelCall | None:
        """The model call, with only the new messages of its prompt."""
        attributes = attributes | {names.INPUT_MESSAGES: json_array(written.new)}
        if prompt.tools is not None and not (written.reference and written.reference.tools):
            attributes[names.TOOL_DEFINITIONS] = prompt.tools.decode()
        call = next(iter(self._observe(with_attributes(span, attributes))), None)
        if not isinstance(call, ModelCall):
            return None
        if call.altered:
            pairs = [*zip(written.new, call.input or (), strict=False), (prompt.tools, call.tools)]
            self._marked.update([hash(text) for text, read in pairs if holds_mark([read])])
        if self._marked and not self._marked.isdisjoint(map(hash, [*prompt.messages, prompt.tools])):
            # Token ids would spell what was removed from an earlier line.
            return as_altered(call)
        return call

    def _observe(self, span: ReadableSpan) -> list[Observation]:
        return pipeline.observe(read_sdk_spans([span]), self._redactor)
