"""The variables with which `otel-traj run --proxy` steers a program, and where they pointed before."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from otel_traj.errors import SetupError
from otel_traj.settings import is_http_url
from otel_traj_collector.cli import gateways
from otel_traj_collector.proxy.upstream import Guess


class _Provider(NamedTuple):
    name: str
    address: str
    # The first is its SDKs' own. LangChain, LiteLLM and LlamaIndex read the others.
    variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    # How the keys that it issues begin.
    key_pattern: bytes


_GEMINI_VARIABLE = "GOOGLE_GEMINI_BASE_URL"
_PROVIDERS = (
    _Provider(
        "openai",
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY",),
        rb"sk-(?:proj|svcacct|admin|None)-|sk-[\w-]*T3BlbkFJ|ek_",
    ),
    _Provider(
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        rb"sk-ant-",
    ),
    _Provider(
        "gemini",
        "https://generativelanguage.googleapis.com",
        (_GEMINI_VARIABLE, "GEMINI_API_BASE"),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        rb"AIza|AQ\.|ya29\.|auth_tokens/",
    ),
)
# For an `otel-traj run --proxy` under this one: the upstream behind each of our addresses, in JSON. Empty for a guess.
_UPSTREAMS_VARIABLE = "OTEL_TRAJ_RUN_UPSTREAMS"
_NO_GEMINI_AUTH_TYPE = (
    'otel-traj cannot record Gemini CLI until its settings.json has {"security": {"auth": {"selectedType": '
    '"gemini-api-key"}}}. Without that it refuses any base URL.'
)


def upstreams(
    environment: Mapping[str, str], folder: Path, command: Sequence[str], *, every_provider: bool = False
) -> tuple[dict[str, str | Guess], list[str]]:
    """Where each variable is to be forwarded, and a line for each provider that is left alone.

    No call may change its destination. So a provider's own address is added only if nothing names another: a library
    prefers one spelling to the next, and a variable to the program's files. With `every_provider` none is left alone,
    and the proxy forwards nothing for those that would be.
    """
    found: dict[str, str | Guess] = {}
    notes = []
    # Through an outer proxy, each call would be recorded twice.
    behind = json.loads(environment.get(_UPSTREAMS_VARIABLE) or "{}")
    in_dotenv = gateways.dotenv_variables(environment, folder, command)
    in_config = gateways.configured(environment, folder, command)
    for provider in _PROVIDERS:
        named = {name: environment.get(name, "").strip() for name in provider.variables}
        variable = provider.variables[0]
        if given := {name: url for name, value in named.items() if (url := behind.get(value, value))}:
            found |= given
            continue
        spellings = [name for name in provider.variables if name in in_dotenv]
        file = in_dotenv[spellings[0]] if spellings else in_config.get(provider.name)
        if file and every_provider:
            found |= {name: Guess(provider.address, name, None) for name in (variable, *spellings)}
        elif file:
            name = spellings[0] if spellings else variable
            notes.append(f"otel-traj leaves {name} to {file}. Export it, and --proxy records those calls.")
        elif variable == _GEMINI_VARIABLE and _is_gemini_cli_without_auth_type(environment, folder, command):
            if every_provider:
                raise SetupError(_NO_GEMINI_AUTH_TYPE.replace("record", "replay"))
            notes.append(_NO_GEMINI_AUTH_TYPE)
        elif not every_provider and (key := _foreign_key(provider, environment)):
            notes.append(
                f"otel-traj leaves {variable} unset, since {key} may be a gateway's. "
                f"Export it, for example as {provider.address}, and --proxy records those calls."
            )
        else:
            found[variable] = Guess(provider.address, variable, re.compile(provider.key_pattern))
    for name, upstream in found.items():
        if isinstance(upstream, str) and not is_http_url(upstream):
            raise SetupError(f"{name} is no HTTP URL, so --proxy cannot forward to it. Correct it or unset it.")
    return found, notes


def redirected(
    environment: Mapping[str, str], upstreams: Mapping[str, str | Guess], urls: Sequence[str]
) -> dict[str, str]:
    """The variables to add for the program. `urls` are the proxy's, in the order of `upstreams`."""
    added = dict(zip(upstreams, urls, strict=True))
    given = (each if isinstance(each, str) else "" for each in upstreams.values())
    added[_UPSTREAMS_VARIABLE] = json.dumps(dict(zip(urls, given, strict=True)))
    # Claude Code turns its tool search off behind any address but Anthropic's, and then sends every tool in full.
    anthropic = upstreams.get("ANTHROPIC_BASE_URL", "")
    if isinstance(anthropic, Guess) or urlsplit(anthropic).hostname == "api.anthropic.com":
        added["ENABLE_TOOL_SEARCH"] = environment.get("ENABLE_TOOL_SEARCH", "true")
    return added


def _foreign_key(provider: _Provider, environment: Mapping[str, str]) -> str | None:
    """The variable of an exported key, if the proxy would refuse each. Only the program knows where that belongs."""
    keys = {name: key for name in provider.key_variables if (key := environment.get(name, "").strip())}
    is_own = any(re.match(provider.key_pattern, os.fsencode(key)) for key in keys.values())
    return None if is_own else next(iter(keys), None)


def _is_gemini_cli_without_auth_type(environment: Mapping[str, str], folder: Path, command: Sequence[str]) -> bool:
    """With a base URL it then chooses the type "gateway", which its own check refuses."""
    if Path(command[0]).stem != "gemini" and not any("@google/gemini-cli" in word for word in command):
        return False
    home = Path(environment.get("GEMINI_CLI_HOME") or gateways.home_in(environment))
    return not any('"selectedType"' in gateways.text_of(place / ".gemini/settings.json") for place in (home, folder))
