"""The shapes that are removed: keys that their form gives away, the rules of the other modules, and personal data."""

import re

from otel_traj.redaction import commands, logins, named_values, values, web
from otel_traj.redaction.patterns import AFTER_ESCAPE, BASE64, END, FIRM_START, SLASH, SPACE, START, Rule


def _is_no_filler(match: re.Match[str]) -> bool:
    """Documentation shows keys as `ghp_xxxx…` or `sk-your-key-here`."""
    tail = match[0][-16:]
    return len(set(tail)) > 2 and not match[0].endswith("EXAMPLE") and not values.is_made_of_words(match[0])


def _token(kind: str, prefix: str, rest: str, start: str = START) -> Rule:
    return Rule(kind, prefix, f"{start}(?:{prefix}){rest}", _is_no_filler)


def _is_card(match: re.Match[str]) -> bool:
    digits = [int(digit) for digit in reversed(match[0]) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


_VENDOR_PREFIXES = (
    # Models and search: Groq, xAI, Perplexity, Replicate, NVIDIA, Tavily, LangSmith, Pinecone.
    *("gsk_", "xai-", "pplx-", "r8_", "nvapi-", "tvly-", "lsv2_", "pcsk_"),
    # Hosting: DigitalOcean, Databricks, Supabase, PlanetScale, Pulumi, Docker, Tailscale, Grafana, New Relic.
    *("do[opr]_v1_", "dapi", "sbp_", "sb_secret_", "pscale_", "pul-", "dckr_pat_", "tskey-", "glsa_", "NRAK-"),
    # Stores of secrets: Vault, Doppler, age.
    *(r"hv[sb]\.", r"dp\.[ps]t\.", "AGE-SECRET-KEY-1"),
    # SendGrid, Shopify, Linear, Notion, Atlassian, Postman, RubyGems, Sentry.
    *(r"SG\.", "shp(?:at|ca|pa|ss)_", "lin_api_", "ntn_", "ATATT3", "PMAK-", "rubygems_", "sntry[su]_"),
)

_KEYS = (
    _token("anthropic_key", r"sk-ant-[a-z]{2,8}[0-9]{2}-", r"[\w-]{20,}"),
    _token("letta_key", r"sk-let-", rf"(?:{BASE64}|[_-]){{20,}}+"),
    _token("openai_key", r"sk-(?:proj|svcacct|admin|None)-", r"[\w-]{20,}"),
    # OpenAI's older keys, and those of the many services that copy them.
    Rule(
        "api_key",
        r"sk-[\w-]{20}",
        rf"{FIRM_START}sk-(?:[a-z0-9]{{1,8}}-){{0,2}}[A-Za-z0-9]{{20}}[\w-]*",
        _is_no_filler,
    ),
    _token("aws_key", r"A[KS]IA|ABIA|ACCA", rf"[A-Z0-9]{{16}}{END}"),
    _token("github_token", r"gh[pousr]_", r"[A-Za-z0-9]{36,}"),
    _token("github_token", r"github_pat_", r"\w{40,}"),
    _token("gitlab_token", r"gl(?:pat|dt|rt|ptt|cbt|oas|soat|agent)-", r"[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?"),
    _token("google_key", r"AIza", r"[\w-]{35}(?![\w-])"),
    _token("google_key", r"GOCSPX-|ya29\.", r"(?:[a-z]\.)?[\w-]{24,}"),
    _token("slack_token", r"xox[abeprs]-[0-9]|xapp-[0-9]", r"[A-Za-z0-9-]{18,}"),
    Rule(
        "slack_token",
        r"hooks\.slack\.com",
        rf"hooks\.slack\.com{SLASH}[a-z]{{1,12}}(?:{SLASH}[A-Z0-9]{{1,24}}){{2,3}}{SLASH}(?P<secret>\w{{20,}})",
        _is_no_filler,
    ),
    _token("stripe_key", r"[sr]k_(?:live|test)_|whsec_", r"[A-Za-z0-9]{20,}"),
    _token("huggingface_token", r"hf_[A-Za-z0-9]{34}", rf"[A-Za-z0-9]{{0,6}}{END}", FIRM_START),
    _token("npm_token", r"npm_[A-Za-z0-9]{36}", END),
    _token("pypi_token", r"pypi-AgE", r"[\w-]{50,}"),
    Rule("otel_traj_key", r"otraj_", r"otraj_[A-Za-z0-9]{40,}"),
    # A header with certificates puts the hint far from the start.
    Rule("jwt", r"\.eyJ", rf"{FIRM_START}eyJ[\w-]{{8,}}+\.eyJ[\w-]{{4,}}+\.[\w-]*", within=r"eyJ[\w.-]*+"),
    # A key that was cut short has no last line.
    Rule(
        "private_key",
        r"PRIVATE KEY",
        rf"-----BEGIN [A-Z0-9 ]{{0,24}}PRIVATE KEY(?: BLOCK)?-----{SPACE}*+"
        rf"(?:[A-Za-z-]{{4,12}}: [\w ,.:/()-]{{1,80}}+{SPACE}++){{0,4}}{BASE64}{{20,}}+"
        rf"(?:(?:{BASE64}|{SPACE})*+-----END [A-Z0-9 ]{{0,24}}PRIVATE KEY(?: BLOCK)?-----"
        rf"|(?:{SPACE}++{BASE64}{{16,}}+)*+)",
    ),
    Rule(
        "api_key",
        "|".join(_VENDOR_PREFIXES),
        rf"{FIRM_START}(?:{'|'.join(_VENDOR_PREFIXES)})(?P<rest>(?:[\w+=-]|\.(?=[\w-])){{20,}}+)",
        lambda match: values.looks_random(match["rest"]),
        tuple(prefix.lower().encode() for prefix in _VENDOR_PREFIXES),
    ),
    # A client secret of Microsoft Entra.
    Rule("api_key", r"Q~[\w~.-]{31}", rf"{FIRM_START}[\w~.]{{3}}\dQ~[\w~.-]{{31,34}}(?![\w~.-])"),
)

_NUMBER_START = rf"(?:(?<![\w.+-])|(?<=[A-Za-z]\.)|{AFTER_ESCAPE})"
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

# Of two rules that find the same text, the first names it.
_SECRETS = (*_KEYS, *web.RULES, *logins.RULES, *named_values.RULES, *commands.RULES)

RULES: dict[str, tuple[Rule, ...]] = {"secrets": _SECRETS, "email": (_EMAIL,), "phone": (_PHONE,), "card": (_CARD,)}
