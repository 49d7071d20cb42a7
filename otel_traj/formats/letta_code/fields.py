"""Values that Letta Code's files share."""

import re
from datetime import datetime
from typing import Any

from otel_traj.dialects import values
from otel_traj.document import Media, Part, Reasoning, Text
from otel_traj.formats.spellings import epoch_ns
from otel_traj.providers import Usage, letta
from otel_traj.providers.values import mapping

SECOND_NS = 10**9

_LATEST_NS = 2**63 - 2**40


def time_ns(*spellings: Any) -> int | None:
    """The first that is a time: ISO 8601 (UTC unless it has a zone), or seconds or milliseconds since 1970."""
    for given in spellings:
        if (number := values.number(given)) is not None:
            moment = round(number * 1000 if 0 < number < 1e11 else number) * 10**6
        else:
            try:
                parsed = datetime.fromisoformat(re.sub(r"\s*(UTC|GMT|z)$", "Z", str(given).strip()))
            except ValueError:
                continue
            moment = epoch_ns(parsed)
        if 0 < moment < _LATEST_NS:
            return moment
    return None


def word(value: Any) -> str:
    """A role or a kind, in the one case that we compare."""
    return value.strip().lower() if isinstance(value, str) else ""


def usage(prompt: Any, output: Any, total: Any, cache_read: Any, cache_write: Any, reasoning: Any) -> Usage:
    prompt, output, total, cache_read, cache_write, reasoning = map(
        values.count, (prompt, output, total, cache_read, cache_write, reasoning)
    )
    if not (prompt or output or cache_read or cache_write):
        return Usage()  # Zeros are what it writes when the provider reported nothing.
    # The local backend counts cached tokens apart from the prompt. A server includes them, which its total shows.
    if prompt is not None and total != prompt + (output or 0):
        prompt += (cache_read or 0) + (cache_write or 0)
    return Usage(
        input_tokens=prompt,
        output_tokens=output,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
        reasoning_tokens=reasoning,
    )


def content(given: Any) -> list[Part]:
    """A message's parts, less its tool calls."""
    parts: list[Part] = []
    for item in given if isinstance(given, list) else [given]:
        part = mapping(item)
        kind = word(part.get("type"))
        if not part:
            parts += [Text(text)] if (text := values.text(item)) else []
        elif kind == "thinking":
            parts.append(Reasoning(values.text(part.get("thinking")) or "", values.text(part.get("thinkingSignature"))))
        elif kind == "image" and isinstance(part.get("data"), str):
            parts.append(Media.from_base64("image", values.label(part.get("mimeType")), part["data"]))
        elif kind != "toolcall":
            parts += letta.read_content([part | {"type": kind}])
    return parts
