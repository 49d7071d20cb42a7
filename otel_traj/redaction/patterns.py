"""What a rule is, and the pieces that patterns share. Each piece also matches its text as JSON escapes it.

Every pattern takes linear time: a repeat is bounded, or cannot fail, or cannot begin inside another attempt.
"""

import re
from collections.abc import Callable
from typing import NamedTuple


class Rule(NamedTuple):
    """Removes the match of `pattern`, or its group `secret`, if `accepts` agrees.

    `hint` is found in any text that the rule changes, however often that was encoded as JSON. `re` or RE2 reads it.
    Unless the rule has `within`, the hint lies between 1,024 characters before a match's start and 8,192 after it.
    `cues`, if given, speed `re` up: see `texts._hint_finder`. With `within`, `pattern` is sought only in the matches of
    that, and may be made from each.
    JSON is read a string at a time, so a rule that needs the strings around the secret too says `spans_strings`.
    """

    kind: str
    hint: str
    pattern: str | Callable[[re.Match[str]], str]
    accepts: Callable[[re.Match[str]], bool] | None = None
    cues: tuple[bytes, ...] = ()
    within: str = ""
    spans_strings: bool = False


# A word also starts after an escape of JSON, of a URL or of a terminal.
AFTER_ESCAPE = r"(?<=\\[nrtbf])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2})|(?<=\[\dm)|(?<=[\[;]\d\dm)"
START = rf"(?:(?<![A-Za-z0-9])|{AFTER_ESCAPE})"
# For short prefixes, which turn up inside long names and base64.
FIRM_START = rf"(?:(?<![\w-])|{AFTER_ESCAPE})"
END = r"(?![A-Za-z0-9])"
SLASH = r"\\{0,16}/"
QUOTE = r"\\{0,16}[\"']"
BASE64 = rf"(?:[A-Za-z0-9+=]|{SLASH})"
SPACE = r"(?:\s|\\{1,16}[nrt])"
BLANK = r"(?:[ \t]|\\{1,16}t)"
NEWLINE = r"(?:[\r\n]|\\{1,16}[rn])"
# A comment, or the quote that closes the string around the line, ends it too.
LINE_END = rf"(?= *+(?:{NEWLINE}|\Z)|\\{{0,16}}\"| +#)"
# For a hint's character class: spaces and quotes, escaped or not.
GAP = r" \t\r\n\"'\\nrt"

IN_LINE = r"(?:[^\\\r\n]|\\++[^nr\\\r\n])"
WORD = rf"(?:[^\s\"'`\\]|{SLASH}){{1,256}}+"


def value(unquoted: str = "(?!)", before: str = "") -> str:
    """The group `secret`: all that is in quotes, or else `unquoted`. `before` comes first, inside any quotes."""
    quoted = rf"(?:(?!(?P=quote)){IN_LINE}){{1,2048}}+"
    return rf"(?P<quote>{QUOTE})?+{before}(?P<secret>(?(quote){quoted}|(?:{unquoted})))(?(quote)(?P=quote))"
