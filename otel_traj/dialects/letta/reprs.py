"""Python's `repr()` of objects, as plain data. It is read in one pass and never run.

`Name(a=1)` becomes {"a": 1}, a tuple or set a list, `<Enum.x: 'v'>` its value, and any other object None.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from otel_traj import jsontext

# The server cuts a value at 2 MiB and appends a note.
_MAX_CHARS = 2 * 2**20 + 1000
_MAX_DEPTH = 100

_STRING = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_TOKEN = re.compile(
    rf"""[\s,:]*+(?:
      (?P<string>{_STRING})
    | (?P<constant>None\b|True\b|False\b)
    | (?P<keyword>[A-Za-z_]\w*+)=
    | (?P<open>[\[{{(]|[A-Za-z_][\w.]*+\()
    | (?P<close>[\]}})])
    | (?P<integer>-?\d{{1,40}}+(?![\d.e]))
    | (?P<float>-?\d++(?:\.\d++)?(?:e[+-]?\d++)?)
    | <[\w.]++:\ (?P<enum>{_STRING})>
    | (?P<other>b(?:{_STRING})|<(?:[^<>]++|<[^<>]*+>)*+>|-?[\w.]++)
    )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4}|.)", re.DOTALL)
_ESCAPED = {"\\n": "\n", "\\r": "\r", "\\t": "\t", "\\\\": "\\", "\\'": "'", '\\"': '"'}
_CONSTANTS = {"None": None, "True": True, "False": False}


@dataclass(slots=True)
class _Open:
    opener: str
    items: list[Any] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    keyword: str | None = None
    has_colon: bool = False

    def add(self, value: Any) -> None:
        if self.keyword is None:
            self.items.append(value)
        else:
            self.fields[self.keyword], self.keyword = value, None

    def value(self) -> Any:
        if self.opener == "{" and (self.has_colon or not self.items):
            pairs = zip(self.items[::2], self.items[1::2], strict=False)
            return {jsontext.as_text(key): item for key, item in pairs}
        return self.items if len(self.opener) == 1 else self.fields


def parse(text: Any) -> tuple[Any, bool]:
    """The value, and whether it is whole. Of a list that was cut, the items before the cut; of anything else, None."""
    if not isinstance(text, str):
        return None, text is None
    stack: list[_Open] = []
    position = 0
    while len(stack) <= _MAX_DEPTH and (token := _TOKEN.match(text, position, _MAX_CHARS)):
        kind, position = token.lastgroup or "", token.end()
        word = token[kind]
        if kind == "open":
            stack.append(_Open(word))
        elif kind in ("keyword", "close") and not stack:
            break
        elif kind == "keyword":
            stack[-1].keyword = word
        else:
            value = stack.pop().value() if kind == "close" else _scalar(kind, word)
            if not stack:
                # Only a value that was too large to write out stands as an object at the top.
                return value, kind != "other" and not text[position:].strip()
            stack[-1].add(value)
            stack[-1].has_colon |= text.startswith(":", position)
    return (stack[0].items if stack and stack[0].opener == "[" else None), False


def _scalar(kind: str, word: str) -> Any:
    match kind:
        case "string" | "enum":
            return jsontext.valid_text(_ESCAPE.sub(_unescaped, word[1:-1])) if "\\" in word else word[1:-1]
        case "constant":
            return _CONSTANTS[word]
        case "integer":
            return int(word)
        case "float":
            return jsontext.valid_json(float(word))
    return None


def _unescaped(escape: re.Match[str]) -> str:
    text = escape[0]
    return chr(int(text[2:], 16)) if len(text) > 2 else _ESCAPED.get(text, text)
