"""Tells a credential from what else stands in its place: a placeholder, a name in code, a word or a public id."""

import base64
import re

from otel_traj.redaction.marks import OPENING

_PLACEHOLDER = re.compile(
    r"""
    [$\#]\{.* | \$\(.* | \$[A-Z_][A-Z0-9_]* | \$[a-z_]+(?:[A-Z][a-z]+)*\d? | \$env:.* | \{.*\} | \{\{.* | <.*> | \[.*\]
    | %.*[%s] | &lt;.* | @[A-Za-z_.]+@ | [:@][a-z_]+ | ENC[(\[].* | !(?:vault|secret|Ref|Sub)
    | [~^<>=]{0,2}\d{1,4}\.\d{1,4}\.\d{1,4}(?:-[a-z]+[.\d]*)? | .*\.\.\..* | .*….* | .*\*\*\*.* | .*EXAMPLE(?:KEY)?
    | [A-Z]+(?:_[A-Z0-9]+)+ | [^A-Za-z0-9]+ | (?:~|\.{1,2})/.* | (?:/[a-z_.-]+){2,} | https?://.*
    | (?i: .*x{5}.* | x+ | (?:[a-z]+[_-])*(?:your|my|example|dummy|fake|test|some|insert|enter|replace)(?:[_-][a-z]+)+
      | (?:[a-z]+[_.-])*(?:(?:old|new|my|your|user)?pass(?:word|wd|phrase)?|pwd?|(?:api)?key|secret|token|here):?
      | (?:test|dummy|fake|example|sample|mock|wrong|your)(?:[_-]?(?:api|secret|pass(?:word)?|pwd|key|token))+
        [_-]?(?:\d|123\d{0,3})?!?
      | (?:env|os\.environ|op|vault|secret|file)[:/].*
      | string|required|optional|hidden|masked|redacted|undefined|unknown|missing|invalid|change[_-]?(?:me|it)
      | placeholder|not[_-][a-z]+|unused|ignored|example|ollama|lm-studio|anything|boolean|number|integer
      | enabled|disabled|incorrect|expired|revoked|changed|updated|present|absent|configured|provided|allowed|denied
      | true|false|null|none|empty|test|text|base64|sha\d{3}|argon2(?:id)?|pbkdf2
      # The defaults of images for development, which everyone knows.
      | postgres(?:ql)?|mysql|mariadb|mongo(?:db)?|redis|rabbitmq|minioadmin|root|guest|admin )
    """,
    re.VERBOSE,
)
_WORD = r"(?:[A-Z]?[a-z]{1,14}+(?:[A-Z][a-z]{2,14}+)*+|[A-Z]{1,14}+)\d{0,2}+|\d{1,3}+"
_WORDS = re.compile(rf"[_*$@:!-]{{0,2}}(?:{_WORD})(?:[_./:-]{{1,3}}(?:{_WORD}))*+[.:!?]?")
# What stands between the punctuation of an id or a number that is no key: PROJ-12345, k8s-proxy, 1.25e-06.
_PIECE = re.compile(rf"{_WORD}|[a-z]\d\d?[a-z]|\d+[A-Za-z]{{0,2}}|\d{{8}}T\d+Z?")
_LONGEST_PLACEHOLDER = 200
_KEY_ALONE = re.compile(r"[\w+=~@!#$%^*|.:/-]+", re.ASCII)
# An address of a contract or in memory, a time, a resource's name, a path, a file and a comparison.
_NO_KEY = re.compile(
    r"0x(?:[0-9a-fA-F]{40}|[0-9a-f]{,16})|\d{4}-\d\d-\d\d[T_].*|(?:arn|urn):.*|\w+://.*"
    r"|/[a-z]+/.*|.*\.[a-z]{2,5}|=.*|\$\w+"
)
# Addresses on Tron and in Bech32, and the ids of Lark's documents.
_PUBLIC_ID = re.compile(
    r"T[1-9A-HJ-NP-Za-km-z]{33}|[a-z]{2,8}1[02-9ac-hj-np-z]{38,58}|(?:do[cx]|sht|fld|wik|box|bas)(?:cn|us)\w{22}"
)
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_SYLLABLES = re.compile(r"[A-Z]?[a-z]{3,}")
_ATTRIBUTE = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+")
_IDENTIFIER = re.compile(r"[&*$@]?[A-Za-z_]\w*\??")
_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_CODE_WORD = re.compile(
    r"pass(?:word|wd|phrase)?|pwd?|secret|key|token|str|string|bytes|type|field|value|input|hash|hashed|auth|config"
    r"|cred(?:ential)?s?|(?:en|de)coded|plain(?:text)?|encrypted|object|unicode|default|data|arg|param|user(?:name)?|any",
    re.IGNORECASE,
)
# Words that follow `password` in prose and in a program's help, and that no passphrase is made of.
_PROSE = frozenset(
    word
    for words in (
        "a an the this that these your my our its is are was be been has have must should can cannot will may not no",
        "of to for in on at by with without from and or if as when which because before after instead unless together",
        "option options argument arguments parameter parameters switch flag value prompt specifies requires allows",
        "password passwords passphrase required invalid incorrect wrong too characters enter please directly itself",
        "authentication protected manager policy missing failed",
    )
    for word in words.split()
)


def is_placeholder(value: str) -> bool:
    return len(value) <= _LONGEST_PLACEHOLDER and _PLACEHOLDER.fullmatch(value) is not None


def is_made_of_words(value: str) -> bool:
    """As names in code are, and random keys are not."""
    return _WORDS.fullmatch(value) is not None


def is_attribute(value: str) -> bool:
    return _ATTRIBUTE.fullmatch(value) is not None and _is_speakable(value)


def is_code(value: str) -> bool:
    """An attribute, or a variable or type whose name says what it holds: `dbPassword`, `SecretStr`."""
    # People end a password such as `SuperSecret1` with a digit, and a type has none.
    is_chosen = value[:1].isupper() and value[-1].isdigit()
    words = value.lstrip("&").replace("ase64", "ase").replace("ha256", "ha")
    is_name = _IDENTIFIER.fullmatch(value) and not is_chosen and is_made_of_words(words)
    return is_attribute(value) or bool(is_name and any(map(_CODE_WORD.fullmatch, _PARTS.findall(value))))


def may_be_secret(value: str) -> bool:
    """A value with spaces is far more often a description or a message."""
    return len(value) >= 6 and len(value.split(maxsplit=1)) == 1 and not is_placeholder(value)


def is_passphrase(value: str) -> bool:
    """Several words that make no sentence or label."""
    words = value.split(" ")
    if not 3 <= len(words) <= 24 or is_placeholder(value) or OPENING in value or value.endswith((".", ":")):
        return False
    is_plain = all(word.isascii() and word.rstrip("!").isalnum() for word in words)
    is_odd = value.islower() or any(map(str.isdigit, value))
    return is_plain and is_odd and _PROSE.isdisjoint(value.lower().split())


def is_password(value: str, *, is_quoted: bool = True) -> bool:
    """For a place that holds nothing but a password, where it may be short, a word or a phrase."""
    # In `"password '" + value + "'"`, the quote ends a string.
    if len(value) < 4 or value[0] in " +,;)]}.\"'\\" or value[-1] == " " or OPENING in value or is_placeholder(value):
        return False
    if is_quoted:
        return " " not in value or not {"password", "the"} & set(value.lower().split())
    word = value.rstrip(".,:")
    return value[0] not in "-<[{=" and not (word.isalpha() and (len(word) < 6 or word.lower() in _PROSE))


def accepts_password(match: re.Match[str]) -> bool:
    return is_password(match["secret"], is_quoted=bool(match.groupdict().get("quote")))


def looks_chosen(value: str) -> bool:
    """As passwords that people make up do: letters with digits, and no path, id or name in code."""
    has_both = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    if not (has_both and may_be_secret(value) and value.isascii()) or OPENING in value or is_code(value):
        return False
    is_id = not value.isalnum() and all(map(_PIECE.fullmatch, re.split(r"[_./:-]", value)))
    return not (is_id or _NO_KEY.fullmatch(value) or value[0] == "/" or value[1] == ":")


def looks_random(value: str, shortest: int = 12) -> bool:
    if len(value) < shortest or not _KEY_ALONE.fullmatch(value) or _NO_KEY.fullmatch(value) or is_placeholder(value):
        return False
    if all(map(_PIECE.fullmatch, re.findall(r"[A-Za-z0-9]+", value))):
        return False
    numbers = len(re.findall(r"\d+", value))
    if numbers >= 3 and any(map(str.isalpha, value)):
        return True
    return not _is_speakable(value) and (numbers > 0 or (len(value) >= 20 and value.isalpha() and not value.isupper()))


def _is_speakable(value: str) -> bool:
    """As names in code are, even `OAuth2AccessToken`."""
    return 2 * sum(map(len, _SYLLABLES.findall(value))) >= sum(map(str.isalpha, value))


def is_public_id(value: str) -> bool:
    """A coin's or a document's. An address on Solana is 32 bytes in Base58."""
    if len(value) in (43, 44) and set(value) <= set(_BASE58):
        number = sum(_BASE58.index(digit) * 58**place for place, digit in enumerate(reversed(value)))
        return bool(2**248 <= number < 2**256)
    return _PUBLIC_ID.fullmatch(value) is not None


def from_base64(value: str) -> str:
    """Empty unless `value` spells text."""
    try:
        return base64.b64decode(value.replace("\\", "") + "==").decode()
    except ValueError:
        return ""


def accepts_encoded_login(match: re.Match[str]) -> bool:
    login = from_base64(match["secret"]).rstrip("\n")
    return ":" in login[1:] and login.isprintable()
