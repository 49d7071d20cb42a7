"""Credentials of the web: in headers, cookies, signed URLs, and what is typed into a form."""

import re

from otel_traj.redaction import values
from otel_traj.redaction.named_values import is_secret
from otel_traj.redaction.patterns import BASE64, GAP, IN_LINE, LINE_END, QUOTE, SLASH, SPACE, START, WORD, Rule, value
from otel_traj.redaction.secret_names import ANY, CUES, SHORT, SURE

_TOKEN = rf"(?P<secret>(?:[\w~+%|!*$=-]|[.:](?=[\w%-])|{SLASH}){{8,}}+)"
_ASSIGNED = rf"(?:{QUOTE}\]?)? ?(?:=>|[:=]) ?"
_TAB = r"(?:\t|\\{1,16}t)"


def _is_bearer_token(match: re.Match[str]) -> bool:
    token = match["secret"]
    is_a_word = len(token) <= 24 and token.isalpha() and token[1:].islower()
    return not (is_a_word or values.is_placeholder(token) or values.is_made_of_words(token))


def _is_random(match: re.Match[str], shortest: int = 12) -> bool:
    return values.looks_random(match["secret"].replace("\\", ""), shortest)


_HEADERS = (
    Rule(
        "bearer_token",
        r"(?i:bearer|authorization[\\\"': =]+token) +[\w.~+/\\-]{16}",
        rf"{START}(?i:bearer|authorization[\\\"': =]{{1,24}}token) {{1,8}}"
        rf"(?P<secret>(?:[\w~+-]|\.(?=\w)|{SLASH}){{16,}}+=*)",
        _is_bearer_token,
        (b"bearer", b"authorization"),
    ),
    Rule(
        "basic_auth",
        r"(?:Basic|BASIC|[:\"'] ?basic) [A-Za-z0-9+/=\\]{8}",
        rf"(?:{START}(?:Basic|BASIC)|[:\"'] ?basic) (?P<secret>{BASE64}{{8,}}+)",
        values.accepts_encoded_login,
        (b"basic",),
    ),
    # Any other scheme, or none.
    Rule(
        "secret",
        rf"(?i:authorization)[{GAP}\]]*[:=]",
        rf"(?i:authorization){_ASSIGNED}(?:{QUOTE})?"
        rf"(?:[A-Za-z][\w-]{{1,24}}+ )?+(?![a-zA-Z]{{1,16}}=[^=]){_TOKEN}(?!\()",
        lambda match: _is_random(match, 8),
        (b"authorization",),
        spans_strings=True,
    ),
)

_SESSION = (
    r"(?:JSESSIONID|PHPSESSID|sessionid|connect\.sid|ASP\.NET_SessionId|laravel_session|_session(?==)|\.ASPXAUTH)"
)
# A cookie's attributes, and the cookies of analytics.
_NO_LOGIN = re.compile(r"(?i:path|domain|expires|max-age|samesite|url|name|_ga\w*|_gid|_gcl_\w+|_fbp|__utm\w)")


def _is_login_cookie(match: re.Match[str]) -> bool:
    name, secret = match["name"], match["secret"]
    is_session = re.search(r"(?i:sess|sid|auth|token|login)", name) and values.looks_chosen(secret)
    return not _NO_LOGIN.fullmatch(name) and bool(is_session or _is_random(match, 16))


_COOKIES = (
    Rule(
        "secret",
        rf"(?i:cookies?)(?:[{GAP}\]]*[:=]|\\*[\"'],| \\*[\"']| [\w.-]+=)| -b \\*[\"']?[\w.-]+=",
        rf"(?<![\w.-])(?P<name>[\w.-]{{1,128}}+)(?:=|{QUOTE}: ?(?={QUOTE}))(?:{QUOTE})?"
        rf"(?![\w.-]{{1,64}}+=[^=;\"'\\\s]){_TOKEN}",
        _is_login_cookie,
        (b"cookie", b" -b "),
        # Pairs with semicolons between them, or an object of them.
        within=rf"(?:(?i:cookies?)(?:{_ASSIGNED}|{QUOTE}, ?(?:{QUOTE}value{QUOTE}: ?)?)|--cookie[ =]| -b |<Cookie )"
        rf"(?:\{{[^{{}}]{{1,4096}}+|\[?(?:{QUOTE})?(?:[\w.-]{{1,128}}+(?:=(?:{QUOTE}(?=[\w%]))?[^;\"'\\\r\n]*+"
        rf"(?:{SLASH}[^;\"'\\\r\n]*+)*+)?(?:(?:{QUOTE})?; ?|{QUOTE}, ?{QUOTE}(?=[\w.-]{{1,128}}+=))?)++)",
        spans_strings=True,
    ),
    Rule(
        "secret",
        r"(?:JSESSIONID|PHPSESSID|sessionid|connect\.sid|NET_SessionId|_session|ASPXAUTH)[\"'\\]*[:=]",
        rf"{_SESSION}{_ASSIGNED}(?:{QUOTE})?{_TOKEN}",
        _is_random,
        (rb"sess(?:id|ionid|ion[\"'\\]*[:=])", b"connect.sid", b"aspxauth"),
        spans_strings=True,
    ),
    # A line of the file that curl and wget keep.
    Rule(
        "secret",
        r"(?:TRUE|FALSE)(?:\t|\\+t)\d",
        rf"(?:TRUE|FALSE){_TAB}\d{{1,20}}{_TAB}(?P<name>[\w.-]{{1,128}}+){_TAB}{_TOKEN}",
        _is_login_cookie,
        (rb"true(?:\t|\\+t)", rb"false(?:\t|\\+t)"),
    ),
    # As a browser lists them.
    Rule(
        "secret",
        rf"[\"'](?:domain|httpOnly|sameSite)[\"'\\]+:|(?i:cookies?)[{GAP}:=(\[]+\{{",
        rf"name{QUOTE}: ?{QUOTE}(?P<name>[\w.-]{{1,128}}+){QUOTE},[^{{}}]{{0,160}}?value{QUOTE}: ?{QUOTE}{_TOKEN}",
        _is_login_cookie,
        (b"domain", b"httponly", b"samesite", b"cookie"),
        within=rf"\{{(?=[^{{}}]{{0,4096}}?[\"'](?:domain|httpOnly|sameSite){QUOTE}:)[^{{}}]*+"
        rf"|(?i:cookies?)[{GAP}:=(\[]{{1,64}}+(?:\{{[^{{}}]*+\}}?[{GAP},]{{0,64}}+)++",
        spans_strings=True,
    ),
    Rule(
        "secret",
        r"(?i:cookies\.set|cookie)\(\\*[\"']",
        rf"(?i:cookies\.set|cookie)\({QUOTE}(?P<name>[\w.-]{{1,128}}+){QUOTE}, ?{QUOTE}{_TOKEN}",
        _is_login_cookie,
        (b"cookie",),
    ),
)

_PARAMETER = r"(?i:(?:[\w-]{1,16}[_-])?(?:sig|signature|hmac)|key|code|auth|jwt|sas)"
_URLS = (
    Rule(
        "secret",
        r"(?i:sig|signature|hmac|[?&;6](?:key|code|auth|jwt|sas))=[\w%+/\\.~-]{8}",
        rf"(?:[?&]|&amp;|\\u0026|, ?(?=Signature)|=(?=sig=)){_PARAMETER}={_TOKEN}",
        lambda match: _is_random(match, 16),
        (b"sig=", b"signature=", b"hmac=", b"key=", b"code=", b"auth=", b"jwt=", b"sas="),
    ),
    Rule(
        "secret",
        r"api\\*/webhooks|IncomingWebhook|telegram\.org",
        rf"(?:api{SLASH}webhooks{SLASH}\d{{15,22}}{SLASH}|IncomingWebhook{SLASH}|telegram\.org{SLASH}bot)"
        r"(?P<secret>[\w:-]{24,}+)",
        _is_random,
        (b"webhook", b"telegram."),
    ),
)

_SELECTORS = "selector|element|locator|field|target|label|placeholder|xpath|css|description|type|name|key|id"
_ENTERED = r"(?i:text|value|keys|input|content|parametervalue)"
_GAP = rf"(?:{SPACE}|,){{1,64}}+"
_NAMED = rf"(?:{QUOTE})? ?[:=] ?"
_SCALAR = rf"(?:{QUOTE}[^\"'\\\r\n]{{0,128}}+{QUOTE}|\w{{1,16}}+)"
_OTHERS = rf"(?:{_GAP}(?:{QUOTE})?\w{{1,32}}+{_NAMED}{_SCALAR}){{0,4}}?{_GAP}"
_TARGET = (
    rf"(?P<key>(?i:{_SELECTORS}))(?:_?[nN]ame|_?[iI]d)?{_NAMED}(?P<edge>{QUOTE})"
    rf"(?=[^\r\n]{{0,96}}?(?:{ANY}|(?i:api key)))(?P<name>(?:(?!(?P=edge)){IN_LINE}){{1,128}}+)(?P=edge)"
)
_TYPED = rf"(?:{QUOTE})?(?<![A-Za-z]){_ENTERED}{_NAMED}{value()}"
_FIELD_WORDS = re.compile(
    r"(?i:(?:[\W_\d]|input|field|text|box|entry|again|confirm(?:ation)?|element)*+)(?: (?:on|in|of|for) .*)?"
)
_PASSWORD = re.compile(r"(?i:pass(?:word|wd|phrase|code)|pwd|(?<![a-z])pass(?![a-z]))")
_PASSWORD_FIELD = re.compile(r"(?i:password(?:\\*[\"']?\]| (?:field|input|(?:text)?box)))")
_ABOUT_A_PASSWORD = re.compile(r"(?i:forg[eo]t|reset|show|hide|change|update|invalid|wrong|require|has_|use_)")


def _is_typed_secret(match: re.Match[str]) -> bool:
    """The field is a password's, and not a link or a message about one."""
    name, secret = match["name"], match["secret"].removesuffix("\\n")
    if name.isidentifier() and is_secret(name, secret):
        return not _ABOUT_A_PASSWORD.search(name) or values.looks_chosen(secret)
    found = [*_PASSWORD.finditer(name)]
    if not (_PASSWORD_FIELD.search(name) or (found and _FIELD_WORDS.fullmatch(name, found[-1].end()))):
        return is_secret(re.sub(r"(?i: (?:input|field))+\Z|\W+\Z", "", name).replace(" ", "_"), secret)
    is_clear = found[-1][0].lower() != "pass" and not _ABOUT_A_PASSWORD.search(name)
    is_typed = values.is_password(secret) and (" " not in secret or values.is_passphrase(secret))
    return is_typed and (is_clear or values.looks_chosen(secret))


_TYPING = r"(?:fill|type|send_?[kK]eys|press_?[sS]equentially|set_?[vV]alue|input_?[tT]ext|type_?[tT]ext)"
_TARGET_HINT = (
    rf"(?:{SURE}|{SHORT}|(?i:api key))(?i:[ _\]\d-]|input|field|text|box|again|confirm(?:ation)?|entry|element)*"
    rf"(?:\\*[\"'][,\] \\}})]| (?:on|in|of|for)(?: \w+){{1,4}}\\*[\"'],)"
    rf"|{ANY}\\*[\"'][{GAP},]+(?:Parameter)?[Vv]alue|{_PASSWORD_FIELD.pattern}"
)
_TARGET_CUES = (*CUES, b"api key", b"pass(?:f|i)")
_FORMS = (
    Rule("secret", _TARGET_HINT, _TARGET + _OTHERS + _TYPED, _is_typed_secret, _TARGET_CUES, spans_strings=True),
    Rule(
        "secret",
        _TARGET_HINT,
        rf"{_TYPED}(?={_OTHERS}(?:{QUOTE})?\w{{0,16}}?{_TARGET})",
        _is_typed_secret,
        _TARGET_CUES,
        spans_strings=True,
    ),
    # page.fill("#password", …)
    Rule(
        "secret",
        _TARGET_HINT,
        rf"{_TYPING}\((?P<edge>{QUOTE})(?P<name>(?:(?!(?P=edge)){IN_LINE}){{1,128}}+)(?P=edge), ?{value()}",
        _is_typed_secret,
        _TARGET_CUES,
    ),
    # page.get_by_label("Password").fill(…) and password_field.send_keys(…)
    Rule(
        "secret",
        rf"\.{_TYPING}\(\\*[\"']",
        rf"(?P<name>(?i:pass|pwd)[^\r\n.;]{{0,48}}+)\.{_TYPING}\({value()}",
        _is_typed_secret,
        (rb"\.(?:fill|type|send|press|set|input)\w*\(",),
    ),
    # A browser's snapshot of a page.
    Rule(
        "secret",
        r"textbox \\*\"",
        rf"textbox {QUOTE}(?P<name>[^\"\\\r\n]{{1,64}}+){QUOTE}(?: \[[\w=]{{1,24}}\]){{0,4}}: {value(WORD)}{LINE_END}",
        _is_typed_secret,
    ),
)

RULES = (*_HEADERS, *_COOKIES, *_URLS, *_FORMS)
