"""Redacts one text. JSON is redacted value by value, so it stays valid and the rest keeps its spelling."""

import functools
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from otel_traj import jsontext
from otel_traj.redaction import named_values
from otel_traj.redaction.marks import MARK, OPENING, mark, pseudonym
from otel_traj.redaction.patterns import Rule

# Marks, text that JSON spells with escapes where none are needed, and inline files, all call for a closer look.
_OTHER_HINTS = (re.escape(OPENING), r"\\u00[2-7]", r'"(?:size_bytes|blob|media|base64)\\?"')
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:\s*+)?|-?\d[\d.eE+-]*+', re.DOTALL)
_JSON_START = re.compile(r'\s*+[\[{"]')
_MAX_ENCODINGS = 8
# A mark makes a word boundary, which can uncover a neighbour.
_MAX_PASSES = 8
_LEAD_BYTES = 20
# Python tries a pattern at every position, which is slow. So a match is sought only in the blocks near its hint.
_BLOCK_CHARS = 2**12
_HINT_BEFORE_CHARS = 2**10
_HINT_AFTER_CHARS = 2**13
_MOST_CLEAN_TEXTS = 20_000

_Found = tuple[int, int, str]


class Texts:
    def __init__(
        self, rules: Sequence[Rule], own_patterns: Sequence[Any], with_re2: bool = True, drops_media: bool = False
    ) -> None:
        self.drops_media = drops_media
        self._rules = rules
        # Hashes of texts that had a hint but no find. Source code often does, and a history repeats it.
        self._clean: set[int] = set()
        self._spanning_rules = [rule for rule in rules if rule.spans_strings]
        self._finders = {rule.hint: _hint_finder({rule.hint: rule.cues}, with_re2) for rule in rules}
        self._own_patterns = [(pattern, pattern.groupindex.get("secret", 0)) for pattern in own_patterns]
        self._find_hint = _hint_finder(
            {rule.hint: rule.cues for rule in rules} | dict.fromkeys(_OTHER_HINTS, ()), with_re2
        )

    def may_matter(self, encoded: bytes) -> bool:
        """False if this text, or JSON, holds nothing to redact and no mark. A user's pattern has no hint."""
        return bool(self._own_patterns) or self._find_hint(encoded) is not None

    def text(self, text: str, depth: int = 0) -> str:
        """Returns the same object if nothing is found, as the other methods do."""
        if not self.may_matter(encoded := text.encode("utf-8", "replace")):
            return text
        if (key := hash((encoded, depth))) in self._clean:
            return text
        if (redacted := self._searched(text, encoded, depth)) is text:
            if len(self._clean) >= _MOST_CLEAN_TEXTS:
                self._clean.clear()
            self._clean.add(key)
        return redacted

    def _searched(self, text: str, encoded: bytes, depth: int) -> str:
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
        result = self._strings(text, depth)
        for _ in range(_MAX_PASSES):
            found = sorted(self._find_by(self._spanning_rules, result, result.encode("utf-8", "replace")))
            if not found or (redacted := _replace_in_strings(result, found)) == result:
                break
            result = self._strings(redacted, depth)
        return text if result == text else result

    def _strings(self, text: str, depth: int) -> str:
        """Each string and number of JSON by itself, and by its key."""
        name, named_at = "", -1

        def redact(token: re.Match[str]) -> str:
            nonlocal name, named_at
            literal, colon = token["string"], token["colon"]
            value = token[0] if literal is None else jsontext.loads(literal) if "\\" in literal else literal[1:-1]
            if colon:
                name, named_at = value, token.end()
                redacted = self.name(value)
            else:
                redacted = self.text(value, depth)
                if token.start() == named_at and named_values.is_secret(name, redacted):
                    redacted = mark("secret")
            return token[0] if redacted is value else jsontext.dumps(redacted).decode() + (colon or "")

        return _TOKEN.sub(redact, text)

    def _find_by(self, rules: Sequence[Rule], text: str, encoded: bytes) -> Iterator[_Found]:
        for rule in rules:
            if (find_hint := self._finders[rule.hint])(encoded):
                for match in _matches_within(rule, text) if rule.within else _matches(rule, text, find_hint):
                    if rule.accepts is None or rule.accepts(match):
                        yield *match.span(match.re.groupindex.get("secret", 0)), rule.kind

    def _find(self, text: str, encoded: bytes) -> Iterator[_Found]:
        if self._find_hint(encoded):
            yield from self._find_by(self._rules, text, encoded)
        for pattern, part in self._own_patterns:
            # RE2 takes only valid Unicode. The length stays the same.
            for match in pattern.finditer(encoded.decode()):
                start, end = match.span(part)
                if start < end:
                    yield start, end, "custom"


def _matches(rule: Rule, text: str, find_hint: Callable[[bytes], object]) -> Iterator[re.Match[str]]:
    """The matches that start near a hint. They may be of any length."""
    assert isinstance(rule.pattern, str)
    if len(text) <= _BLOCK_CHARS + _HINT_AFTER_CHARS:
        yield from _compiled(rule.pattern).finditer(text)
        return
    # `search` with an end would cut a match short, and without one it would go on to the end of the text.
    near, at = _compiled(rf"(?s:.{{0,{_BLOCK_CHARS}}}?)(?P<whole>{rule.pattern})"), 0
    for start in range(0, len(text), _BLOCK_CHARS):
        end, at = start + _BLOCK_CHARS, max(at, start)
        around = text[max(start - _HINT_BEFORE_CHARS, 0) : end + _HINT_AFTER_CHARS]
        if at < end and find_hint(around.encode("utf-8", "replace")):
            while at < end and (found := near.match(text, at)):
                if match := _compiled(rule.pattern).match(text, found.start("whole")):
                    yield match
                at = max(found.end(), at + 1)


def _matches_within(rule: Rule, text: str) -> Iterator[re.Match[str]]:
    for region in _compiled(rule.within).finditer(text):
        pattern = rule.pattern if isinstance(rule.pattern, str) else rule.pattern(region)
        yield from _compiled(pattern).finditer(text, *region.span())


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use, since most programs never meet most shapes."""
    return re.compile(pattern, re.ASCII)


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        jsontext.loads(text)
    except ValueError:
        return False
    return True


def _replace_in_strings(text: str, found: list[_Found]) -> str:
    """Of the sorted finds in JSON, those that lie inside one value. JSON inside a string was redacted already."""

    def redact(token: re.Match[str]) -> str:
        literal, (start, end) = token["string"], token.span()
        near = found[bisect_left(found, (start + 1,)) : bisect_left(found, (end,))]
        inside = [(first - start, last - start, kind) for first, last, kind in near if last < end]
        if not (inside and literal) or token["colon"] or _is_json(jsontext.loads(literal)):
            return token[0]
        # A find may have cut an escape in two.
        return redacted if _is_json(redacted := _replace(literal, inside)) else f'"{mark("secret")}"'

    return _TOKEN.sub(redact, text)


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


def _hint_finder(hints: Mapping[str, tuple[bytes, ...]], with_re2: bool) -> Callable[[bytes], object]:
    """A quick search, which gives None for a text that matches no pattern in `hints`. Most of the time goes here.

    RE2 looks for all at once. `re` is quick only at a pattern that starts with fixed text, so the others have cues:
    such patterns for the text in lower case, one of which starts within the first 20 bytes of any match. A pattern is
    tried only there.
    """
    if with_re2:
        # The base install has none, and pyre2 is another library under the same name.
        with suppress(ImportError):
            import re2
            from re2 import Options

            options = Options()
            options.encoding = Options.Encoding.LATIN1
            # With the default of 8 MiB, RE2 keeps dropping the states that it has built, and is five times slower.
            options.max_mem = 32 * 2**20
            search: Callable[[bytes], object] = re2.compile("|".join(hints).encode(), options).search
            return search
    searches = [re.compile(hint.encode()).search for hint, cues in hints.items() if not cues]
    all_cues = dict.fromkeys(cue for cues in hints.values() for cue in cues)
    cued = [(re.compile(cue), "|".join(hint for hint, cues in hints.items() if cue in cues)) for cue in all_cues]

    def find(text: bytes) -> object:
        lowered = text.lower() if cued else b""
        for cue, pattern in cued:
            at = -1
            while place := cue.search(lowered, at + 1):
                at = place.start()
                if found := _near(pattern).match(text, max(at - _LEAD_BYTES, 0)):
                    return found
        return next(filter(None, (search(text) for search in searches)), None)

    return find


@functools.cache
def _near(pattern: str) -> re.Pattern[bytes]:
    return re.compile(rf"(?s:.{{0,{_LEAD_BYTES}}}?)(?:{pattern})".encode())
