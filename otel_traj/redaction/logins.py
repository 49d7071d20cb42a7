"""Passwords that their place gives away: in SQL, connection strings, configuration files and calls that log in."""

import re

from otel_traj.redaction import values
from otel_traj.redaction.named_values import is_secret
from otel_traj.redaction.patterns import (
    BASE64,
    BLANK,
    FIRM_START,
    GAP,
    LINE_END,
    QUOTE,
    SLASH,
    SPACE,
    START,
    WORD,
    Rule,
    value,
)
from otel_traj.redaction.secret_names import ANY, CUES, PASSWORD_CUES, SURE

_SPACES = rf"{SPACE}{{1,64}}+"
_STRING = rf"{QUOTE}[^\s\"'\\]{{0,128}}+{QUOTE}"
_SQL_WORD = r"[\w#$!@%^*-]{1,128}+"
_accepts = values.accepts_password


def _accepts_one_word(match: re.Match[str]) -> bool:
    return _accepts(match) and (" " not in match["secret"] or values.is_passphrase(match["secret"]))


def _accepts_sql(match: re.Match[str]) -> bool:
    """`password 'x'` in lower case may be prose, where the quote can end a string."""
    return _accepts(match) if match[0][0].isupper() and match[0][1].isupper() else _accepts_one_word(match)


def _accepts_identified(match: re.Match[str]) -> bool:
    """In prose, many things are identified by something."""
    before = match.string[max(match.start() - 160, 0) : match.start()]
    is_statement = match[0].startswith("IDENTIFIED") or re.search(r"(?i:(?:create|alter) (?:user|role)|grant) ", before)
    return bool(is_statement) and _accepts(match) and match["secret"].upper() not in ("RANDOM", "VALUES")


_ANY_SPACES = rf"{SPACE}{{0,64}}+"
_PIECE = r"'[^'\r\n]{0,4096}+'|[^,()']{1,256}+|\([^()]{0,256}+\)"
_ITEM = rf"(?:{_PIECE}){{1,64}}+,{_ANY_SPACES}"
_INSERT = (
    rf"\((?P<before>(?:[^,()']{{1,128}}+,){{0,32}}?){_ANY_SPACES}[\w`\"\\\[]{{0,16}}?(?i:password)(?!\w)[^()]{{0,1024}}+\)"
    rf"{_ANY_SPACES}(?i:values)(?:,?{_ANY_SPACES}\((?:{_PIECE}|,)*+\)?)++"
)


def _inserted_password(insert: re.Match[str]) -> str:
    """In each row, it follows as many values as there are columns before its own."""
    return rf"(?:(?i:values)|\),){_ANY_SPACES}\({_ANY_SPACES}(?:{_ITEM}){{{insert['before'].count(',')}}}N?{value()}"


_SQL = (
    Rule(
        "secret",
        rf"(?:(?i:password)|SECRET)(?:[{GAP}(=]*[NE]?\\*['\"]| (?:FOR|for) )",
        rf"{START}(?:(?i:password)|SECRET)(?:{_SPACES}[NE]?(?=\\*')|(?<=PASSWORD)(?: ?= ?N?|\(| )"
        rf"| (?:FOR|for) \S{{1,128}}+ = ){value()}",
        _accepts_sql,
        (b"password", b"secret"),
    ),
    Rule(
        "secret",
        rf"(?i:identified[{GAP}]+(?:by|with|via))",
        rf"(?i:identified{_SPACES}(?:(?:with|via) \S{{1,48}}+{_SPACES})?(?:by(?: password)?|as|using)){_SPACES}"
        + value(_SQL_WORD),
        _accepts_identified,
        (b"identified",),
    ),
    # In dollar quotes, or inside another string of SQL or of the shell.
    Rule(
        "secret",
        r"(?i:password) \$\$|(?i:password|identified by) '['\\\"]",
        r"(?i:password|identified by) (?P<edge>\$\$|''|'\\{1,16}''|'\\{0,16}\"'\\{0,16}\"')"
        r"(?P<secret>[^\s'\"\\$]{1,256}+)(?P=edge)",
        _accepts,
        (b"password", b"identified"),
    ),
    Rule(
        "secret",
        rf"(?i:password)[{GAP}`\]]*(?:,[^,()]*){{0,24}}\)[{GAP}]*(?i:values)",
        _inserted_password,
        _accepts,
        (b"password",),
        within=_INSERT,
    ),
    Rule("secret", r"gen_salt", rf"crypt\({value()}, ?gen_salt", _accepts),
)


_AFTER_A_SETTING = re.compile(r"(?:=[^=\n]*[;&] ?|\w=[^\s,]+ |:\d+[,;]|\w\?)\Z")
_SETTING = rf"\{{[^\r\n}}\"\\]{{1,128}}+\}}|(?:[^\s\"'`\\;&,)<]|{SLASH}|[&,)<](?=[^\s;=\"'\\]{{0,64}}+;\w)){{1,256}}+"


def _accepts_setting(match: re.Match[str]) -> bool:
    """One of several settings, unlike a shell's PWD and an argument in code."""
    text, secret = match.string, match["secret"]
    follows = _AFTER_A_SETTING.search(text, max(match.start() - 80, 0), match.start())
    leads = re.match(r"[;&][\w ]{1,24}=", text[match.end() : match.end() + 32])
    is_value = ";" in secret if secret[0] == "{" else values.is_password(secret) and secret[0] not in "/\\<("
    is_code = secret[-1] == "(" or (secret[0].islower() and values.is_code(secret))
    return bool(follows or leads) and is_value and not is_code


def _accepts_in_url(match: re.Match[str]) -> bool:
    return not values.is_placeholder(match["secret"])


def _accepts_pgpass(match: re.Match[str]) -> bool:
    """Such a line is also what grep prints, an IPv6 address, or a key in a cache."""
    is_postgres = re.fullmatch(r"\*|\d?[56]4[34]\d|6543|2506\d|26257", match["port"])
    is_host = re.fullmatch(r"localhost|[\d.]{7,}|.*\.(?:com|net|org|io|internal|local|cloud|tech|dev)", match["host"])
    is_file = re.search(r"\.(?:py|[jt]sx?|json|txt|log|md|ya?ml|[ch]|go|rs)\Z", match["host"])
    is_address = re.fullmatch(r"[0-9a-fA-F:]+", match[0])
    return bool(is_postgres or is_host) and not (is_file or is_address) and values.is_password(match["secret"])


_DATABASES = r"postgres(?:ql)?|mysql|mariadb|mongodb|rediss?|amqps?|mssql|sqlserver|oracle|clickhouse|snowflake"
_CONNECTIONS = (
    Rule(
        "password",
        r":\\*/\\*/[^\s/:]*:[^\s/@]+@",
        rf":{SLASH}{SLASH}[^\s/:\"'\\?#\[]{{0,128}}+:(?P<secret>[^\s/\"'\\?,<>]{{1,256}})@(?=[\w\[])"
        # In docker://alpine:3.19@sha256:…, that would be the tag.
        r"(?!sha\d{3}:[0-9a-f]{8})",
        _accepts_in_url,
    ),
    # Drivers accept a password that a URL should have escaped.
    Rule(
        "password",
        rf"(?:{_DATABASES})(?:\+\w+)?:\\*/",
        rf"(?:{_DATABASES})(?:\+\w{{1,16}})?:{SLASH}{SLASH}[\w.%-]{{0,128}}+:(?!\d{{1,5}}[/\\,?]|[$<{{])"
        rf"(?P<secret>(?:[^\s\"'\\@]|{SLASH}){{1,128}}+)@(?=[\w\[])",
        _accepts_in_url,
        (rb":\\*/(?<!http:/)(?<!https:/)",),
    ),
    Rule(
        "secret",
        r":\\*/\\*/\w{20}\w*(?::[\w-]*)?@",
        rf":{SLASH}{SLASH}(?P<secret>\w{{20,256}}+)(?::(?:x-oauth-basic)?)?@(?=\w)",
        lambda match: values.looks_random(match["secret"]),
    ),
    Rule(
        "secret",
        r"(?i:password|pwd) ?=",
        rf"{START}(?i:password|pwd)(?:=| = (?=[^\s;]{{1,128}}+;))" + value(_SETTING),
        _accepts_setting,
        PASSWORD_CUES,
    ),
    # Go's driver for MySQL, and Oracle's programs.
    Rule("secret", r"@(?:tcp|unix)\(", r"(?<=\w):(?P<secret>[^\s:\"'\\]{1,128})@(?:tcp|unix)\(", _accepts),
    Rule(
        "secret",
        r"sqlplus|(?:exp|imp)dp |oracle:thin:",
        rf"(?:(?:sqlplus|(?:exp|imp)dp)(?: -\w+){{0,3}} |oracle:thin:)\w{{1,64}}+{SLASH}"
        + value(r"[\w#$!%^*-]{1,128}+"),
        lambda match: values.is_password(match["secret"]),
        (b"sqlplus", b"pdp ", b"oracle:"),
    ),
)


def _accepts_element(match: re.Match[str]) -> bool:
    return is_secret(match["name"], match["secret"])


def _accepts_directive(match: re.Match[str]) -> bool:
    secret = match["secret"]
    is_unambiguous = match["name"].lower() != "password" and values.accepts_password(match)
    return (is_unambiguous and not values.is_code(secret)) or values.looks_chosen(secret)


def _accepts_encoded_file(match: re.Match[str]) -> bool:
    start = values.from_base64(match["secret"].replace("\\", "")[:48])
    return "PRIVATE KEY" in start or '"auths"' in start


_XML_TEXT = (
    rf"{_ANY_SPACES}(?:<!\[CDATA\[)?(?P<secret>(?:[^\s<>\"\\\]]|{SLASH}| (?=\w)){{1,2048}}+)"
    rf"(?:\]\]>)?{_ANY_SPACES}<{SLASH}"
)
_FILES = (
    # .netrc
    Rule(
        "secret",
        r"(?:\s|\\[nt])password(?:\s|\\+t)",
        rf"{START}(?:machine {WORD}|default(?={_SPACES}login))(?:{_SPACES}(?:login|account|port){_SPACES}{WORD}){{0,3}}"
        rf"{_SPACES}password{_SPACES}{value(WORD)}",
        _accepts,
        (b"password",),
    ),
    Rule(
        "secret",
        r":(?:\d{4,5}|\*):[\w*.-]+:[\w*.@-]+:",
        r"(?:(?<![\w.*/:\\-])|(?<=\\[nrt]))(?P<host>[\w.-]{1,128}+|\*):(?P<port>\d{4,5}|\*)"
        r"(?::(?:[A-Za-z_][\w.@-]{0,63}+|\*)){2}:(?P<secret>(?:[^\s\"'`\\:]|\\{1,16}[:/]){1,256}+)(?!:)",
        _accepts_pgpass,
    ),
    # A line of a name and a value, as Redis, OpenLDAP, keepalived, mail programs and routers have.
    Rule(
        "secret",
        r"(?:(?i:password)|(?:require|auth_|Auth)[pP]ass|masterauth|rootpw|bindpw|enable secret)(?:[ \t]|\\+t)",
        r"(?:(?<![^\r\n\"])|(?<=\\[nrt])|(?<=\d\t))"
        rf"{BLANK}{{0,16}}+(?:username \S{{1,64}}+ |enable )?"
        r"(?P<name>[Pp]assword|requirepass|auth_pass|masterauth|rootpw|bindpw|(?<=enable )secret)"
        rf"{BLANK}{{1,32}}+(?:\d )?{value(WORD)}{LINE_END}",
        _accepts_directive,
        (*PASSWORD_CUES, b"masterauth", b"rootpw", b"bindpw", b"enable s"),
    ),
    Rule(
        "secret",
        rf"{ANY}(?:>| [\w:]+=|\\*[\"']>|<\\*/)",
        # <password>…, <entry key="password">…, and <name>password</name><value>… or a property list's <key>.
        rf"(?:<|(?:name|key)={QUOTE}|<(?:name|key)>)(?P<name>[\w.:-]{{0,64}}?{ANY})"
        rf"(?:(?: [\w:]{{1,32}}={_STRING}){{0,3}}>|{QUOTE}>(?:{_ANY_SPACES}<value>)?"
        rf"|<{SLASH}(?:name|key)>{_ANY_SPACES}<(?:value|string)>){_XML_TEXT}",
        _accepts_element,
        CUES,
    ),
    # A variable's default in a shell script or a Compose file.
    Rule(
        "secret",
        rf"{ANY}:[-=]",
        rf"\$\{{(?P<name>\w{{0,48}}?{ANY}):[-=](?P<secret>(?:[^\s\"'\\${{}}]|{SLASH}){{1,256}}+)\}}",
        _accepts_element,
        CUES,
    ),
    # Gradle's signing settings.
    Rule("secret", r"(?:store|key)Password ", rf"(?:store|key)Password {value()}", _accepts_one_word, (b"password",)),
    Rule("secret", r"NEO4J_AUTH", rf"NEO4J_AUTH(?:=|: (?:{QUOTE})?)neo4j{SLASH}(?P<secret>{WORD})", _accepts),
    # Docker's config.json and .npmrc.
    Rule(
        "secret",
        r"auth[\"'\\ ]*[:=][\"'\\ ]*[A-Za-z0-9+/\\]{8}",
        rf"auth(?:{QUOTE})? ?[:=] ?(?:{QUOTE})?(?P<secret>{BASE64}{{8,}}+)",
        values.accepts_encoded_login,
        (b"auth(?![a-z])",),
        spans_strings=True,
    ),
    # A PEM key or Docker's config.json in base64, as Kubernetes holds them.
    Rule(
        "secret",
        r"LS0tLS1CRUdJTi|eyJhdXRocyI|ewoJImF1dGhzI",
        rf"{FIRM_START}(?P<secret>(?:LS0tLS1CRUdJTi|eyJhdXRocyI|ewoJImF1dGhzI){BASE64}{{34,}}+)",
        _accepts_encoded_file,
        (b"ls0tls1c", b"eyjhdxro", b"ewojimf1"),
    ),
    # A hash in /etc/shadow or .htpasswd.
    Rule(
        "secret",
        r":\$(?:[156y]|2[aby]|apr1)\$",
        rf":(?P<secret>\$(?:[156y]|2[aby]|apr1)\$(?:[\w.$=]|{SLASH}){{22,}}+)",
    ),
)

_CALLS = (
    Rule(
        "secret",
        r"auth\\*[\"']: ?(?:[\[(]|\\*[\"'][\w.@-]+:)",
        rf"auth{QUOTE}: ?(?:[\[(]{_STRING}, ?{QUOTE}|{QUOTE}[\w.@-]{{1,64}}+:)(?P<secret>{WORD}){QUOTE}",
        lambda match: values.looks_chosen(match["secret"]),
        (b"auth(?![a-z])",),
        spans_strings=True,
    ),
    Rule(
        "secret",
        r"(?:[aA]uth(?:enticate)?(?: ?= ?)?|\.login|Credentials?|Authentication)\(\\*[\"']",
        rf"(?:[aA]uth(?:enticate)?(?: ?= ?)?|\.login|Credentials?|Authentication)\({_STRING}, ?{value()}[).]",
        _accepts_one_word,
        (rb"auth[a-z =]{0,10}\(", rb"\.login", b"credential"),
    ),
    Rule(
        "secret",
        r"[pP]assword\(\\*[\"']",
        rf"(?:set_?|with|\.)[pP]assword\({value()}\)",
        _accepts_one_word,
        (rb"password\(",),
    ),
    # Drivers that take an address, a user and a password, in that order.
    Rule(
        "secret",
        r"getConnection\(|mysqli?(?:_connect)?\(|new PDO\(",
        rf"(?:getConnection|mysqli?(?:_connect)?|new PDO)\("
        rf"(?:(?:{_STRING}|[\w.$]{{1,64}}+),{_ANY_SPACES}){{2}}{value()}",
        _accepts_one_word,
        (rb"getconnection\(", b"mysql", b"new pdo"),
    ),
    # define('DB_PASSWORD', …), and a variable's default.
    Rule(
        "secret",
        rf"(?:{SURE}|_(?:TOKEN|SECRET|KEY|PASS|PWD))\\*[\"'], ?\\*[\"']",
        rf"(?:define|put|set\w{{0,16}}|env|environ\.get|ENV\.fetch|option)\( ?"
        rf"{QUOTE}(?P<name>[\w.-]{{0,48}}?{ANY}){QUOTE}, ?{value()}",
        _accepts_element,
        CUES,
    ),
)

RULES = (*_SQL, *_CONNECTIONS, *_FILES, *_CALLS)
