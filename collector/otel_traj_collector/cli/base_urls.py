"""The variables with which `otel-traj run --proxy` steers a program, and where they pointed before."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from otel_traj.errors import SetupError
from otel_traj.settings import is_http_url
from otel_traj_collector.proxy.upstream import Guess


class _Provider(NamedTuple):
    address: str
    # The first is its SDKs' own. LangChain, LiteLLM and LlamaIndex read the others.
    variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    # How the keys that it issues begin.
    key_pattern: str


_GEMINI_VARIABLE = "GOOGLE_GEMINI_BASE_URL"
_PROVIDERS = (
    _Provider(
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY",),
        r"sk-(?:proj|svcacct|admin|None)-|sk-[\w-]*T3BlbkFJ|ek_",
    ),
    _Provider(
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        ("ANTHROPIC_API_KEY",),
        r"sk-ant-",
    ),
    _Provider(
        "https://generativelanguage.googleapis.com",
        (_GEMINI_VARIABLE, "GEMINI_API_BASE"),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        r"AIza|AQ\.|ya29\.|auth_tokens/",
    ),
)
# For an `otel-traj run --proxy` under this one: the upstream behind each of our addresses, in JSON. Empty for a guess.
_UPSTREAMS_VARIABLE = "OTEL_TRAJ_RUN_UPSTREAMS"
_SAMPLE_SUFFIXES = (".example", ".sample", ".template", ".dist")
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*[\"']?[^\s\"'#]", re.MULTILINE)
_FILE_LIMIT_CHARS = 2**18
_NO_GEMINI_AUTH_TYPE = (
    'otel-traj cannot record Gemini CLI until its settings.json has {"security": {"auth": {"selectedType": '
    '"gemini-api-key"}}}. Without that it refuses any base URL.'
)


def upstreams(
    environment: Mapping[str, str], folder: Path, command: Sequence[str]
) -> tuple[dict[str, str | Guess], list[str]]:
    """Where each variable is to be forwarded, and a line for each provider that is left alone.

    No call may change its destination. So a provider's own address is added only if nothing names another: a library
    prefers one spelling to the next, and a variable to the program's .env file.
    """
    found: dict[str, str | Guess] = {}
    notes = []
    # Through an outer proxy, each call would be recorded twice.
    behind = json.loads(environment.get(_UPSTREAMS_VARIABLE) or "{}")
    home = Path(environment.get("GEMINI_CLI_HOME") or environment.get("HOME") or environment.get("USERPROFILE") or "")
    in_files = {
        name: file for file in _dotenv_files(folder, home, command) for name in _ASSIGNMENT.findall(_text(file))
    }
    for provider in _PROVIDERS:
        named = {name: environment.get(name, "").strip() for name in provider.variables}
        variable = provider.variables[0]
        if given := {name: url for name, value in named.items() if (url := behind.get(value, value))}:
            found |= given
        elif name := next((name for name in provider.variables if name in in_files), None):
            notes.append(f"otel-traj leaves {name} to {in_files[name]}. Export it, and --proxy records those calls.")
        elif variable == _GEMINI_VARIABLE and _is_gemini_cli_without_auth_type(folder, home, command):
            notes.append(_NO_GEMINI_AUTH_TYPE)
        else:
            keys = (environment.get(name, "").strip() for name in provider.key_variables)
            pattern = "|".join([provider.key_pattern, *(re.escape(key) + "$" for key in keys if key)])
            found[variable] = Guess(provider.address, variable, re.compile(os.fsencode(pattern)))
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


def _dotenv_files(folder: Path, home: Path, command: Sequence[str]) -> Iterator[Path]:
    """Loaders look upward from the current folder or from the script, or in the home folder, or are given a file.

    The values are not used: the program may never load the file.
    """
    paths = [Path(os.path.normpath(folder.absolute() / word.rpartition("=")[2])) for word in command[1:]]
    starts = [folder.absolute(), *filter(os.path.exists, paths)]
    for place in dict.fromkeys([home, *(each for start in starts for each in (*reversed(start.parents), start))]):
        with suppress(OSError):
            files = [*sorted(place.glob(".env*")), place / ".gemini/.env"]
            yield from (file for file in files if file.suffix not in _SAMPLE_SUFFIXES)
    yield from (path for path in paths if "env" in path.name.split("."))


def _is_gemini_cli_without_auth_type(folder: Path, home: Path, command: Sequence[str]) -> bool:
    """With a base URL it then chooses the type "gateway", which its own check refuses."""
    if Path(command[0]).stem != "gemini" and not any("@google/gemini-cli" in word for word in command):
        return False
    return not any('"selectedType"' in _text(place / ".gemini/settings.json") for place in (home, folder))


def _text(file: Path) -> str:
    """A secrets manager may put a pipe there, which only the program should read."""
    with suppress(OSError):
        if file.is_file():
            with file.open(encoding="utf-8-sig", errors="replace") as opened:
                return opened.read(_FILE_LIMIT_CHARS)
    return ""
