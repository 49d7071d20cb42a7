"""Redacts one text. JSON is redacted value by value, so it stays valid and the rest keeps its spelling."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from otel_traj import jsontext
from otel_traj.redaction import named_values
from otel_traj.redaction.hints import finder
from otel_traj.redaction.marks import MARK, OPENING, mark, pseudonym
from otel_traj.redaction.rules import Rule

# Marks, text that JSON spells with escapes where none are needed, and inline files, all call for a closer look.
_OTHER_HINTS = (re.escape(OPENING), r"\\u00[2-7]", r'"size_bytes"|"blob"')
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:\s*+)?|-?\d[\d.eE+-]*+', re.DOTALL)
_JSON_START = re.compile(r'\s*+[\[{"]')
_MAX_ENCODINGS = 8
# A mark makes a word boundary, which can uncover a neighbour.
_MAX_PASSES = 8

_Found = tuple[int, int, str]


class Texts:
    def __init__(self, rules: Sequence[Rule], own_patterns: Sequence[Any], with_re2: bool = True) -> None:
        self._rules = [
            (rule, finder({rule.hint: rule.cues}, with_re2), re.compile(rule.pattern, re.ASCII)) for rule in rules
        ]
        self._own_patterns = [(pattern, pattern.groupindex.get("secret", 0)) for pattern in own_patterns]
        self._find_hint = finder({rule.hint: rule.cues for rule in rules} | dict.fromkeys(_OTHER_HINTS, ()), with_re2)

    def may_matter(self, encoded: bytes) -> bool:
        """False if this text, or JSON, holds nothing to redact and no mark. A user's pattern has no hint."""
        return bool(self._own_patterns) or self._find_hint(encoded) is not None

    def text(self, text: str, depth: int = 0) -> str:
        """The same object if nothing is found. So it is with the other methods."""
        if not self.may_matter(encoded := text.encode("utf-8", "replace")):
            return text
        if depth < _MAX_ENCODINGS and _is_json(text):
            return self._json(text, depth + 1)
        for _ in range(_MAX_PASSES):
            if not (found := list(self._find(text, encoded))) or (redacted := _replace(text, found)) == text:
                break
            text, encoded = redacted, redacted.encode("utf-8", "replace")
        return text

    def name(self, name: str) -> str:
        """An id or a key, which has to stay distinct."""
        return name if self.text(name) is name else pseudonym(name)

    def value(self, value: Any) -> Any:
        """Any JSON value, at any depth."""
        if not self.may_matter(encoded := jsontext.dumps(value)):
            return value
        text = encoded.decode()
        return value if (redacted := self._json(text, 0)) is text else jsontext.loads(redacted)

    def _json(self, text: str, depth: int) -> str:
        name, named_at = "", -1
        # The string before, if it is a variable's name, as in {"name": "DB_PASSWORD", "value": …}.
        variable, variable_end = "", 0

        def redact(token: re.Match[str]) -> str:
            nonlocal name, named_at, variable, variable_end
            literal, colon = token["string"], token["colon"]
            value = token[0] if literal is None else jsontext.loads(literal) if "\\" in literal else literal[1:-1]
            if colon:
                is_pair = variable and value in ("value", "Value") and text[variable_end : token.start()].strip() == ","
                name, named_at = variable if is_pair else value, token.end()
                redacted, variable = self.name(value), ""
            else:
                redacted = self.text(value, depth)
                if token.start() == named_at and named_values.is_secret(name, redacted):
                    redacted = mark("secret")
                variable, variable_end = value if named_values.is_variable_name(value) else "", token.end()
            return token[0] if redacted is value else jsontext.dumps(redacted).decode() + (colon or "")

        return text if (result := _TOKEN.sub(redact, text)) == text else result

    def _find(self, text: str, encoded: bytes) -> Iterator[_Found]:
        for rule, find_hint, pattern in self._rules if self._find_hint(encoded) else ():
            if find_hint(encoded):
                part = pattern.groupindex.get("secret", 0)
                for match in pattern.finditer(text):
                    if rule.accepts is None or rule.accepts(match):
                        yield *match.span(part), rule.kind
        for pattern, part in self._own_patterns:
            # RE2 takes only valid Unicode. The length stays the same.
            for match in pattern.finditer(encoded.decode()):
                start, end = match.span(part)
                if start < end:
                    yield start, end, "custom"


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        jsontext.loads(text)
    except ValueError:
        return False
    return True


def _replace(text: str, found: list[_Found]) -> str:
    """Finds that overlap become one mark. A find inside an earlier mark changes nothing."""
    marks = [(*match.span(), match[0]) for match in MARK.finditer(text)]
    places = marks + [(start, end, mark(kind)) for start, end, kind in found]
    pieces, done = [], 0
    for start, end, replacement in sorted(places, key=lambda place: (place[0], -place[1])):
        if start >= done:
            pieces += [text[done:start], replacement]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
