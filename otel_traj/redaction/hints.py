"""The quick look for a text that may hold something to redact. Nearly all of redaction's time is spent here."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress

_LEAD_BYTES = 20


def finder(hints: Mapping[str, tuple[bytes, ...]], with_re2: bool) -> Callable[[bytes], object]:
    """Gives None for a text that matches none of the patterns in `hints`.

    RE2 looks for all at once. `re` is quick only at a pattern that starts with fixed text, so the others have cues:
    lower-case words, one of which starts within the first 20 bytes of any match. They are tried only there.
    """
    if with_re2:
        # The base install has none, and pyre2 is another library under the same name.
        with suppress(ImportError):
            import re2
            from re2 import Options

            options = Options()
            options.encoding = Options.Encoding.LATIN1
            search: Callable[[bytes], object] = re2.compile("|".join(hints).encode(), options).search
            return search
    searches = [re.compile(hint.encode()).search for hint, cues in hints.items() if not cues]
    cued = "|".join(hint for hint, cues in hints.items() if cues)
    match_near = re.compile(rf"(?s:.{{0,{_LEAD_BYTES}}}?)(?:{cued})".encode()).match
    all_cues = {cue for cues in hints.values() for cue in cues}

    def find(text: bytes) -> object:
        lowered = text.lower() if all_cues else b""
        for cue in all_cues:
            at = -1
            while (at := lowered.find(cue, at + 1)) >= 0:
                if found := match_near(text, max(at - _LEAD_BYTES, 0)):
                    return found
        return next(filter(None, (search(text) for search in searches)), None)

    return find
