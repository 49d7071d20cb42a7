"""Passwords on a command line, or in a list of arguments. A short flag means one only to certain programs."""

import re

from otel_traj.redaction import values
from otel_traj.redaction.named_values import is_secret
from otel_traj.redaction.patterns import FIRM_START, IN_LINE, QUOTE, SLASH, SPACE, Rule, value
from otel_traj.redaction.secret_names import CUES, LIKELY, SURE

_UNQUOTED = rf"(?:[^\s\"'`\\;&|<>()]|{SLASH}|\\{{1,16}}[!#$&*;()]){{1,256}}+"
_VALUE = value(_UNQUOTED)
_CONTINUED = r"\\{1,17}(?:\r?\n|(?<=\\\\)n)"
_IN_LIST = rf"{QUOTE},{SPACE}{{0,64}}+(?={QUOTE})"
# Two spaces are the columns of a program's help.
_NEXT = rf"(?: {_CONTINUED} {{0,64}}+| |{_IN_LIST})"
_ARGUMENT = rf"(?:{QUOTE})?{_UNQUOTED}(?:{QUOTE}(?= ))?"
_FLAG_START = r"(?:(?<=[\s\"'])|(?<=\\[nt]))"
_OPERATOR = r" (?:&&|\|\|?) |; (?!select|show|use|drop|create|insert|update|set)[a-z./][\w./-]{0,40} "
# The end of a string or list in JSON, unless the program's arguments follow.
_JSON_END = rf"{QUOTE}(?:{SPACE}{{0,64}}+[\]}}]|, ?{QUOTE}(?!arg)\w{{1,40}}{QUOTE}:)"
_UP_TO_A_FLAG = r"(?: |\\*[\"'])[ \"'\\,:\[\n]*(?:[^\s\"'\\,\[-][^\s\"',]*[ \"',][ \"'\\,:\[\n]*){0,3}(?:-|password)"
# A port mapping, or the owner in `docker run -u 1000:1000`.
_NUMBERS = re.compile(r"[\d.]+(?::\d+)+(?:/\w+)?")


def _accepts(match: re.Match[str]) -> bool:
    return values.accepts_password(match) and not _NUMBERS.fullmatch(match["secret"])


def _accepts_login(match: re.Match[str]) -> bool:
    return values.is_password(match["secret"]) and match["secret"][:2] not in ("//", "\\/")


def _accepts_flag(match: re.Match[str]) -> bool:
    is_switch = re.search(r"(?:no|ask|prompt|skip|with|without|show|generate|use|reset|change)-", match["name"])
    return not is_switch and _accepts(match) and not values.is_attribute(match["secret"])


def _option(programs: str, *patterns: str, takes_json: bool = False, is_login: bool = False) -> list[Rule]:
    """Rules for what follows one of `programs`, or a program whose name starts with one, in the same command."""
    stop = _OPERATOR if takes_json else f"{_OPERATOR}|{_JSON_END}"
    name = rf"(?:{'|'.join(programs.split())})[a-z0-9_-]{{0,12}}(?:\.exe)?"
    rest = rf"(?:{_CONTINUED}|(?!{stop})(?:{_IN_LIST}|{IN_LINE}))*+(?:{QUOTE})?"
    command = rf"{FIRM_START}{name}(?=[ \"'\\]){rest}"
    hint = rf"{name}{_UP_TO_A_FLAG}"
    cues = tuple(program.encode() for program in programs.split())
    accepts = _accepts_login if is_login else _accepts
    return [Rule("secret", hint, _FLAG_START + each, accepts, cues, command, spans_strings=True) for each in patterns]


def _flag(flags: str) -> str:
    return rf"(?:{flags})(?:=|{_NEXT})?{_VALUE}"


def _login(flags: str, sign: str = ":") -> tuple[str, str]:
    """`user:password`, with quotes around both or around the password."""
    flag, user = rf"(?:{flags})(?:=|{_NEXT})?", rf"[^\s\"'{sign}]{{0,128}}+{sign}"
    return flag + value(_UNQUOTED, user), rf"{flag}(?:{QUOTE})?{user}(?:{QUOTE}(?={QUOTE}))?{value()}"


def _phrase(cue: str, pattern: str, hint: str = "") -> Rule:
    return Rule("secret", hint or f"(?i:{cue})", pattern, _accepts, (cue.encode(),), spans_strings=True)


_ECHO = rf"{FIRM_START}(?:echo|printf)(?: -[ne]| {QUOTE}%s(?:\\{{1,16}}n)?{QUOTE})? "
_PIPED_TO = r" ?\| ?[^\n|\\]{0,160}?"
_BEFORE_SWITCH = value(rf"{_UNQUOTED}(?= {SLASH}[A-Za-z])")
_AFTER_USER = value(_UNQUOTED, r"[\w.$-]{1,64}+:")

RULES = (
    Rule(
        "secret",
        rf"-(?:{SURE}|(?i:pass|pwd|pw|secret|storepass|keypass|requirepass))[ =\"'\\]|[a-z]Password[ \"'\\]",
        rf"(?:(?<![\w-])|(?<=\\[nrt]))(?P<name>--?(?:[A-Za-z][\w-]{{0,40}}?)?{SURE}"
        r"|--(?:[a-z-]{1,40}-)?(?:pass|pwd|pw)|--(?:requirepass|secret)|-(?:pw|pwd|(?:src|dest)?(?:store|key)pass))"
        rf"(?:=|{_NEXT})(?!id=){_VALUE}",
        _accepts_flag,
        (*CUES, b"-pw", b"-key"),
        spans_strings=True,
    ),
    Rule(
        "secret",
        rf"-{LIKELY}\\*[\"'],",
        rf"(?P<name>--[\w-]{{0,40}}?{LIKELY}){_IN_LIST}{value()}",
        lambda match: is_secret(match["name"], match["secret"]),
        CUES,
        spans_strings=True,
    ),
    # With a space after it, these programs' -p asks for the password.
    *_option("mysql mariadb 7z unrar", rf"-p(?![ =]|{QUOTE}[,\]]|assword|ort\b){_VALUE}"),
    *_option("mysqladmin", rf"password{_NEXT}{_VALUE}"),
    *_option("login mongo twine cqlsh cypher-shell useradd usermod rabbitmqadmin", _flag(r"-p(?!assword|ort\b|ath\b)")),
    *_option("sqlcmd bcp isql osql ipmitool mosquitto_ zip unzip ssh-keygen", _flag("-P")),
    *_option("ssh-keygen", _flag("-N")),
    *_option("snmp", _flag("-[AX]")),
    *_option("redis-cli valkey-cli", _flag("-a")),
    *_option("ldap security", _flag(r"-w(?![a-z])")),
    *_option("openssl", _flag(r"-[kK](?![a-z])"), rf"-pass(?:in|out|word)?{_NEXT}{value(_UNQUOTED, 'pass:')}"),
    *_option("curl", *_login("-[a-zA-Z]{0,5}[uU]|--(?:proxy-)?user"), takes_json=True, is_login=True),
    *_option("skopeo", *_login("--(?:src-|dest-)?creds"), is_login=True),
    _phrase("-a(?: |uth)", rf"(?:https? -a|--auth)[ =]{_AFTER_USER}", "https? -a |--auth[ =]"),
    *_option("smbclient rpcclient", *_login("-U|--user", "%"), is_login=True),
    *_option("lftp", *_login("-u", ","), is_login=True),
    _phrase("sshpass", rf"sshpass(?:{_NEXT}(?:{QUOTE})?-v)?{_NEXT}(?:{QUOTE})?{_flag('-p')}"),
    _phrase(
        "htpasswd",
        rf"htpasswd -(?:(?=[a-zA-Z]{{0,5}}n)|(?P<to_file>))[a-zA-Z]{{0,5}}b[a-zA-Z]{{0,5}}(?: -[a-zA-Z])* "
        rf"(?(to_file){_ARGUMENT} ){_ARGUMENT} {_VALUE}",
    ),
    _phrase("rabbitmqctl", rf"rabbitmqctl (?:add_user|change_password|authenticate_user) {_ARGUMENT} {_VALUE}"),
    _phrase("wifi connect", rf"wifi connect (?:{QUOTE}[^\"'\\\n]{{1,64}}+{QUOTE}|{_UNQUOTED}) password {_VALUE}"),
    _phrase("alias set", rf"mc alias set {_ARGUMENT} {_ARGUMENT} {_ARGUMENT} {_VALUE}"),
    _phrase("vault login", rf"vault login (?![a-z_]{{1,24}}=){_VALUE}"),
    _phrase("freerdp", rf"freerdp\d? {IN_LINE}{{0,160}}?{SLASH}p:{_VALUE}"),
    _phrase("wpa_passphrase", rf"wpa_passphrase {_ARGUMENT} {_VALUE}"),
    _phrase("net user", rf"net user {_ARGUMENT} (?!\\*/){_BEFORE_SWITCH}"),
    _phrase("/user:", rf"{SLASH}(?i:user):[^\s\"]{{1,80}}+ (?!\\*/){_VALUE}", r"/(?i:user):"),
    _phrase("securestring", rf"(?i:ConvertTo-SecureString(?: -String| -AsPlainText| -Force){{0,3}}) {value()}"),
    _phrase("secret set", rf"secret set {_ARGUMENT} (?:-b|--body|--value)[ =]{_VALUE}"),
    _phrase(
        "auth ",
        rf"(?:\d> |redis-cli [^\n\\]{{0,80}}?)(?:AUTH|auth) (?:[a-z]{{1,24}} (?=\S))?{_VALUE}",
        r"[>\w] (?:AUTH|auth) ",
    ),
    _phrase(
        "config(?:ure)? [s-]",
        rf"(?:config(?:ure)?(?: set| --global)|CONFIG SET) [\w.:/-]{{0,80}}?(?:{SURE}|requirepass) {_VALUE}",
        r"(?i:config(?:ure)? (?:set|--global) )",
    ),
    _phrase("sudo -s", rf"{_ECHO}{_VALUE}(?= ?\| ?sudo -S)", "sudo -S"),
    _phrase("<<<", rf"(?:sudo -S|--password-stdin){IN_LINE}{{0,160}}?<<< ?{_VALUE}"),
    _phrase("stdin", rf"{_ECHO}{_VALUE}(?={_PIPED_TO}(?:--password-stdin|passwd --stdin))", "-stdin"),
    _phrase("chpasswd", rf"{_ECHO}{_AFTER_USER}(?={_PIPED_TO}chpasswd)"),
)
