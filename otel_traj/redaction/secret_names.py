"""Names that give a value away. `password` settles it, while `token` is also a cursor, a coin or a piece of text."""

import re

SURE = (
    r"(?i:pass(?:word|wd|phrase)|(?:api|secret|private|secret[_-]?access)[_-]?key"
    r"|(?:client|api|app|jwt|webhook|session|cookie|signing|auth)[_-]?secret"
    r"|(?:access|refresh|auth|api|session|bot|private)[_-]?token"
    r"|(?:db|database|mysql|postgres|redis|mongo|rabbitmq_default|smtp|mail|ftp|ssh|admin|root)_(?:pass|pwd))"
)
# These count only with a value that looks random.
LIKELY = (
    r"(?:(?i:token|secret|secret_key_base"
    r"|(?:access|account|app|auth|encryption|license|master|service|signing|subscription)[_-]?key)"
    r"|_(?:KEY|PASS|PWD|PAT|CREDENTIALS?))"
)
# Each of those names holds one of these, in some case.
CUES = (b"pass", b"pwd", b"key", b"secret", b"token", b"_pat", b"_credential")

_ENDS_SURE = re.compile(rf"{SURE}\Z", re.ASCII)
_ENDS_LIKELY = re.compile(rf"{LIKELY}\Z", re.ASCII)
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
    )
    for word in words.split()
)
# AWS's guard against repeated requests, .NET's mark of a publisher, and an ARN. Vault's `client_token` is a login.
_HARMLESS_ENDING = re.compile(r"(?:[Cc]lientToken|KeyToken|\d{12}:secret)\Z")


def is_sure(name: str) -> bool:
    return _ENDS_SURE.search(name[-_LONGEST_ENDING:]) is not None


def is_likely(name: str) -> bool:
    """`name` may have other text before it."""
    tail = name[-2 * _LONGEST_ENDING :]
    if not (ending := _ENDS_LIKELY.search(tail)) or _HARMLESS_ENDING.search(tail):
        return False
    before = _LAST_WORD.search(tail[: ending.start()])
    return before is None or before[1].lower() not in _HARMLESS
