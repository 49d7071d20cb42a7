"""The shapes that are removed.

Every pattern takes linear time: a repeat is bounded, or cannot fail, or cannot begin inside another attempt.
"""

import base64
import re
from collections.abc import Callable
from typing import NamedTuple

from otel_traj.redaction import named_values
from otel_traj.redaction.secret_names import CUES


class Rule(NamedTuple):
    """Removes the match of `pattern`, or its group `secret`, if `accepts` agrees.

    `hint` is found in any text that the rule changes, however often that was encoded as JSON. `re` or RE2 reads it.
    `cues`, if given, speed `re` up: see `hints.finder`.
    """

    kind: str
    hint: str
    pattern: str
    accepts: Callable[[re.Match[str]], bool] | None = None
    cues: tuple[bytes, ...] = ()


# A word also starts after an escape of JSON, of a URL or of a terminal.
_AFTER_ESCAPE = r"(?<=\\[nrtbf])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2})|(?<=\[\dm)|(?<=[\[;]\d\dm)"
_START = rf"(?:(?<![A-Za-z0-9])|{_AFTER_ESCAPE})"
# For short prefixes, which turn up inside long names and base64.
_FIRM_START = rf"(?:(?<![\w-])|{_AFTER_ESCAPE})"
_END = r"(?![A-Za-z0-9])"
_SLASH = r"\\{0,16}/"
_BASE64 = rf"(?:[A-Za-z0-9+=]|{_SLASH})"
_BREAK = r"(?:\s|\\{1,16}[nrt])"


def _is_no_filler(match: re.Match[str]) -> bool:
    """Documentation shows keys as `ghp_xxxx…` or `sk-your-key-here`."""
    tail = match[0][-16:]
    return len(set(tail)) > 2 and not match[0].endswith("EXAMPLE") and not named_values.is_made_of_words(match[0])


def _token(kind: str, prefix: str, rest: str, start: str = _START) -> Rule:
    return Rule(kind, prefix, f"{start}(?:{prefix}){rest}", _is_no_filler)


def _is_bearer_token(match: re.Match[str]) -> bool:
    token = match["secret"]
    is_a_word = len(token) <= 24 and token.isalpha() and token[1:].islower()
    return not (is_a_word or named_values.is_placeholder(token) or named_values.is_made_of_words(token))


def _is_basic_login(match: re.Match[str]) -> bool:
    try:
        login = base64.b64decode(match["secret"].replace("\\", "") + "==").decode()
    except ValueError:
        return False
    return ":" in login[1:] and login.isprintable()


def _is_card(match: re.Match[str]) -> bool:
    digits = [int(digit) for digit in reversed(match[0]) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


_SECRETS = (
    _token("anthropic_key", r"sk-ant-[a-z]{2,8}[0-9]{2}-", r"[\w-]{20,}"),
    _token("letta_key", r"sk-let-", rf"(?:{_BASE64}|[_-]){{20,}}+"),
    _token("openai_key", r"sk-(?:proj|svcacct|admin|None)-", r"[\w-]{20,}"),
    # OpenAI's older keys, and those of the many services that copy them.
    Rule(
        "api_key",
        r"sk-[\w-]{20}",
        rf"{_FIRM_START}sk-(?:[a-z0-9]{{1,8}}-){{0,2}}[A-Za-z0-9]{{20}}[\w-]*",
        _is_no_filler,
    ),
    _token("aws_key", r"A[KS]IA|ABIA|ACCA", rf"[A-Z0-9]{{16}}{_END}"),
    _token("github_token", r"gh[pousr]_", r"[A-Za-z0-9]{36,}"),
    _token("github_token", r"github_pat_", r"\w{40,}"),
    _token("gitlab_token", r"gl(?:pat|dt|rt|ptt|cbt|oas|soat|agent)-", r"[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?"),
    _token("google_key", r"AIza", r"[\w-]{35}(?![\w-])"),
    _token("google_key", r"GOCSPX-|ya29\.", r"(?:[a-z]\.)?[\w-]{24,}"),
    _token("slack_token", r"xox[abeprs]-[0-9]|xapp-[0-9]", r"[A-Za-z0-9-]{18,}"),
    Rule(
        "slack_token",
        r"hooks\.slack\.com",
        rf"hooks\.slack\.com{_SLASH}[a-z]{{1,12}}(?:{_SLASH}[A-Z0-9]{{1,24}}){{2,3}}{_SLASH}(?P<secret>\w{{20,}})",
        _is_no_filler,
    ),
    _token("stripe_key", r"[sr]k_(?:live|test)_|whsec_", r"[A-Za-z0-9]{20,}"),
    _token("huggingface_token", r"hf_[A-Za-z0-9]{34}", rf"[A-Za-z0-9]{{0,6}}{_END}", _FIRM_START),
    _token("npm_token", r"npm_[A-Za-z0-9]{36}", _END),
    _token("pypi_token", r"pypi-AgE", r"[\w-]{50,}"),
    Rule("otel_traj_key", r"otraj_", r"otraj_[A-Za-z0-9]{40,}"),
    Rule("jwt", r"\.eyJ", rf"{_FIRM_START}eyJ[\w-]{{8,}}+\.eyJ[\w-]{{4,}}+\.[\w-]*"),
    # A key that was cut short has no last line.
    Rule(
        "private_key",
        r"PRIVATE KEY",
        rf"-----BEGIN [A-Z0-9 ]{{0,24}}PRIVATE KEY(?: BLOCK)?-----{_BREAK}*+"
        rf"(?:[A-Za-z-]{{4,12}}: [\w ,.:/()-]{{1,80}}+{_BREAK}++){{0,4}}{_BASE64}{{20,}}+"
        rf"(?:(?:{_BASE64}|{_BREAK})*+-----END [A-Z0-9 ]{{0,24}}PRIVATE KEY(?: BLOCK)?-----"
        rf"|(?:{_BREAK}++{_BASE64}{{16,}}+)*+)",
    ),
    Rule(
        "bearer_token",
        r"(?i:bearer|authorization[\\\"': =]+token) +[\w.~+/\\-]{16}",
        rf"{_START}(?i:bearer|authorization[\\\"': =]{{1,24}}token) {{1,8}}"
        rf"(?P<secret>(?:[\w~+-]|\.(?=\w)|{_SLASH}){{16,}}+=*)",
        _is_bearer_token,
        (b"bearer", b"authorization"),
    ),
    Rule(
        "basic_auth",
        r"(?:Basic|BASIC|[:\"'] ?basic) [A-Za-z0-9+/=\\]{8}",
        rf"(?:{_START}(?:Basic|BASIC)|[:\"'] ?basic) (?P<secret>{_BASE64}{{8,}}+)",
        _is_basic_login,
        (b"basic",),
    ),
    Rule(
        "password",
        r":\\*/\\*/[^\s/:]*:[^\s/@]+@",
        rf":{_SLASH}{_SLASH}[^\s/:\"'\\?#\[]{{0,128}}+:(?P<secret>[^\s/\"'\\?,<>]{{1,256}})@(?=[\w\[])"
        # In docker://alpine:3.19@sha256:…, that would be the tag.
        r"(?!sha\d{3}:[0-9a-f]{8})",
        lambda match: not named_values.is_placeholder(match["secret"]),
    ),
    Rule("secret", named_values.HINT, named_values.QUOTED, named_values.accepts_quoted, CUES),
    Rule("secret", named_values.HINT, named_values.BARE, named_values.accepts_bare, CUES),
    Rule("secret", named_values.HINT, named_values.WHOLE_LINE, named_values.accepts_whole_line, CUES),
    Rule("secret", named_values.RANDOM_HINT, named_values.RANDOM, named_values.accepts_random, CUES),
    Rule("secret", named_values.ARGUMENT_HINT, named_values.ARGUMENT, named_values.accepts_random, CUES),
    Rule("secret", named_values.PAIR_HINT, named_values.PAIR, named_values.accepts_pair, CUES),
)

_NUMBER_START = rf"(?:(?<![\w.+-])|(?<=[A-Za-z]\.)|{_AFTER_ESCAPE})"
_NUMBER_END = r"(?!\w|[.-]\d)"

_EMAIL = Rule(
    "email",
    r"(?:@|%40)[^\s@]",
    # The letter of an escape such as \n is no part of the address.
    r"(?u:(?:(?<![\w.+-])(?!(?<=\\)(?:[nrtbf]|u[0-9a-fA-F]{4}))|(?<=\\[nrtbf])|(?<=\\u[0-9a-fA-F]{4}))"
    r"(?:[\w.+-]|(?<=\w)'(?=\w)){1,64}+(?:@|%40)(?:[\w-]{1,63}+\.){1,8}"
    r"(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{2,24}+)",
)
_PHONE = Rule(
    "phone",
    r"\+[1-9][0-9 ().-]{7}|[0-9]{3}[ .-][0-9]{4}",
    rf"{_NUMBER_START}(?:\+[1-9](?!\d*\.\d+(?![\d.]))(?:[ .-]?\(?\d\)?){{7,14}}"
    rf"|(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])\d{{3}}[ .-]\d{{4}}){_NUMBER_END}",
)
_CARD = Rule(
    "card",
    r"[2-6][0-9]{3}[ -]?[0-9]{4}[0-9 -]{6}",
    rf"{_NUMBER_START}(?=[3-6]|2[2-7])(?:\d{{14,19}}|\d{{4}}(?P<gap>[ -])"
    rf"(?:\d{{4}}(?P=gap)\d{{4}}(?P=gap)\d{{4}}|\d{{6}}(?P=gap)\d{{4,5}})){_NUMBER_END}",
    _is_card,
)

RULES: dict[str, tuple[Rule, ...]] = {"secrets": _SECRETS, "email": (_EMAIL,), "phone": (_PHONE,), "card": (_CARD,)}
