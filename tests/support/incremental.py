"""Spans as a sender writes them for an otel-traj service: each call refers to the one before it."""

import json

from opentelemetry.sdk.trace import ReadableSpan

from otel_traj import jsontext
from otel_traj.dialects import names
from otel_traj.dialects.references import Reference, difference
from otel_traj.otlp.answers import REFERENCES_TYPE

WITH_REFERENCES = {"Content-Type": REFERENCES_TYPE}


def with_attributes(span, attributes):
    kept = "name", "context", "parent", "resource", "status", "start_time", "end_time", "instrumentation_scope"
    return ReadableSpan(**{name: getattr(span, name) for name in kept}, attributes=attributes)


def incremental(spans):
    """The same spans in the same order."""
    written, base = [], None
    for span in spans:
        attributes = dict(span.attributes)
        if attributes.get(names.OPERATION) == "chat" and names.INPUT_MESSAGES in attributes:
            messages = list(map(json.dumps, json.loads(attributes[names.INPUT_MESSAGES])))
            if base:
                earlier, known = base
                pieces, new = difference(known, messages)
                tools = attributes.get(names.TOOL_DEFINITIONS)
                same_tools = tools is not None and tools == earlier.attributes.get(names.TOOL_DEFINITIONS)
                ids = f"{earlier.context.trace_id:032x}", f"{earlier.context.span_id:016x}"
                reference = Reference(*ids, len(known), pieces, same_tools)
                attributes[names.INPUT_REFERENCE] = jsontext.dumps(reference).decode()
                attributes[names.NEW_MESSAGES] = f"[{','.join(new)}]"
                del attributes[names.INPUT_MESSAGES]
                if same_tools:
                    del attributes[names.TOOL_DEFINITIONS]
            base = span, messages
        written.append(with_attributes(span, attributes))
    return written
