"""Values that a producer wrote with Python's `str()`. They are parsed, never run."""

import ast
import re
from typing import Any

from otel_traj import jsontext

# A syntax tree takes hundreds of bytes for each item, however short its text, so items are limited too.
_MAX_CHARS = 8_000_000
_MAX_COMMAS = 200_000

# Only what `str()` writes goes to Python's parser, which prints warnings about such things as '\d' and `1if`.
_WRITTEN_BY_STR = re.compile(
    r"""(?:
      [\s\[\]{}(),:+-]++
    | (?!'{3})'(?:[^'\\]++|\\[\\'"nrtxuU])*+'
    | (?!"{3})"(?:[^"\\]++|\\[\\'"nrtxuU])*+"
    | b(?!'{3})'(?:[^'\\]++|\\[\\'"nrtx])*+'
    | b(?!"{3})"(?:[^"\\]++|\\[\\'"nrtx])*+"
    | (?:True|False|None|set|\d++(?:\.\d++)?(?:e[+-]?\d++)?j?)(?!\w)
    | \.{3}
    )*+""",
    re.VERBOSE,
)


def parsed(value: Any) -> Any:
    """The object or array that `value` spells in JSON or as a Python literal. Any other value is returned as it is."""
    value = jsontext.parsed(value)
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "["):
        return value
    if len(value) > _MAX_CHARS or value.count(",") > _MAX_COMMAS or not _WRITTEN_BY_STR.fullmatch(value):
        return value
    try:
        literal = ast.literal_eval(value.strip())
        return jsontext.valid_json(literal) if isinstance(literal, dict | list) else value
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError):
        return value
