"""The quick look for a text that may hold something to redact. Nearly all of redaction's time is spent here."""

import functools
import re
from collections.abc import Callable, Mapping
from contextlib import suppress

_LEAD_BYTES = 20


def finder(hints: Mapping[str, tuple[bytes, ...]], with_re2: bool) -> Callable[[bytes], object]:
    """Gives None for a text that matches none of the patterns in `hints`.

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
