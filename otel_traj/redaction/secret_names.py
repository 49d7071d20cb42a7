"""Names that give a value away. `password` settles it, while `token` is also a cursor, a coin or a piece of text."""

import re

SURE = (
    r"(?i:pass(?:word|wd|phrase|code)|pass(?:word|wd)[_-]?(?:confirm(?:ation)?|[12])|keyMaterial|(?:api|secret|private|secret[_-]?access|pre[_-]?shared|shared[_-]?access)[_-]?key"
    r"|(?:client|api|app|jwt|webhook|session|cookie|signing|auth)[_-]?secret"
    r"|(?:access|refresh|auth|api|session|bot|private)[_-]?token"
    r"|(?:db|database|mysql|postgres|redis|mongo|rabbitmq_default|smtp|mail|ftp|ssh|admin|root|become)_(?:pass|pwd)|sshpass|rediscli_auth)"
)
# Also a round of a compiler, a directory or a name. These count only with a value that looks like a password.
SHORT = r"(?i:pass|pwd|psk|secret|_pw)"
# These count only with a value that looks random.
LIKELY = (
    r"(?:(?i:token|secret|credentials?|secret_key_base"
    r"|(?:access|account|app|auth|encryption|license|master|service|signing|subscription|functions)[_-]?key)"
    r"|_(?:KEY|PASS|PWD|PAT))"
)
ANY = rf"(?:{SURE}|{SHORT}|{LIKELY})"
# Each of those names holds one of these in lower case. Words such as `tokens` and `keyword` are far more common.
PASSWORD_CUES = (rb"pass(?:w|ph|co|(?![a-z\n])|(?<=_pass))", b"pwd")
CUES = (
    *PASSWORD_CUES,
    rb"key(?:m|(?![a-z])(?<![ \"'(.\[]key))",
    b"token(?!s|iz)",
    *(b"secret", b"psk", b"_pw", rb"_pat(?![a-z])", b"credential", b"cli_auth"),
)

_ENDS_SURE = re.compile(rf"{SURE}\Z", re.ASCII)
_ENDS_LIKELY = re.compile(rf"{LIKELY}\Z", re.ASCII)
# Unlike `bypass` and `compass`.
_ENDS_SHORT = re.compile(rf"(?:(?<![A-Za-z])|(?<=\\[nrt])|(?=_|[A-Z][a-z])|(?<=PG)){SHORT}\Z", re.ASCII)
_LONGEST_ENDING = 24
# Of a name in snake, kebab or camel case, which may follow an escape such as \n.
_LAST_WORD = re.compile(r"(?:\\[nrt])?([A-Z]?[a-z]+|[A-Z]+)[_./-]?\Z")
_HARMLESS = frozenset(
    word
    for words in (
        "page paging pagination next prev previous continuation continue cursor scroll sync delta skip resume",
        "forward backward start starting end stop bos eos pad unk sep cls mask special",
        "idempotency idempotence dedup request cancel cancellation change lock sequence csrf xsrf",
        "base quote input output from to buy sell per checksum existing",
        "public pub publishable site host gpg pgp cache partition sort row primary foreign object storage routing",
        "doc docs docx document file folder sheet spreadsheet node wiki obj parent image media block space table",
        "booking departure flight offer property search query result results tracking marker offset after before",
        "mint pool collateral reward stake staking asset wrapped native src dst source target",
        "hash etag index lookup unique shard blob bucket issue project item record message event group translation",
    )
    for word in words.split()
)
_NO_PASSWORD = frozenset(("first", "second", "boarding", "render", "existing", "checksum", "public"))
# AWS's guard against repeated requests, .NET's mark of a publisher, and an ARN. Vault's `client_token` is a login.
_HARMLESS_ENDING = re.compile(
    r"(?:[Cc]lientToken|KeyToken|\d{12}:secret|(?i:(?:boarding|gate|day|bus|rail|season|parking)[ _-]?pass))\Z"
)


def is_sure(name: str) -> bool:
    return _ENDS_SURE.search(name[-_LONGEST_ENDING:]) is not None


def is_short(name: str) -> bool:
    return _has_ending(name, _ENDS_SHORT)


def is_likely(name: str) -> bool:
    return _has_ending(name, _ENDS_LIKELY)


def _has_ending(name: str, endings: re.Pattern[str]) -> bool:
    """Unless the word before the ending makes it harmless. `name` may have other text before it."""
    tail = name[-2 * _LONGEST_ENDING :]
    if not (ending := endings.search(tail)) or _HARMLESS_ENDING.search(tail):
        return False
    before = _LAST_WORD.search(tail[: ending.start()])
    word = before[1].lower() if before else ""
    # A search's or a table's token is an id, but its secret is a secret.
    return word not in (_HARMLESS if ending[0].lower().endswith(("token", "_key")) else _NO_PASSWORD)
