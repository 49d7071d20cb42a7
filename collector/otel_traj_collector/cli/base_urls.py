"""The variables with which `otel-traj run --proxy` steers a program, and where they pointed before."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from otel_traj.errors import SetupError
from otel_traj.settings import is_http_url

# Each provider's address and variables. The first is its SDKs' own. LangChain, LiteLLM and LlamaIndex read the others.
_PROVIDERS = {
    "https://api.openai.com/v1": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "https://api.anthropic.com": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    "https://generativelanguage.googleapis.com": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
}
# For an `otel-traj run --proxy` under this one: the upstream behind each of our addresses, in JSON.
_UPSTREAMS_VARIABLE = "OTEL_TRAJ_RUN_UPSTREAMS"
_DOTENV_FILES = (".env", ".env.local", ".env.development", ".env.production")
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*[\"']?[^\s\"'#]", re.MULTILINE)


def upstreams(environment: Mapping[str, str], folder: Path) -> tuple[dict[str, str], list[str]]:
    """Where each variable is to be forwarded, and a line for each provider that is left alone.

    No call may change its destination. So a provider's own address is added only if nothing names another: a library
    prefers one spelling to the next, and a variable to the program's .env file.
    """
    found: dict[str, str] = {}
    notes = []
    # Through an outer proxy, each call would be recorded twice.
    behind = json.loads(environment.get(_UPSTREAMS_VARIABLE) or "{}")
    in_files = _dotenv_variables(folder)
    for address, variables in _PROVIDERS.items():
        if given := {name: url for name in variables if (url := environment.get(name, "").strip())}:
            found |= {name: behind.get(url, url) for name, url in given.items()}
        elif name := next((name for name in variables if name in in_files), None):
            notes.append(f"otel-traj leaves {name} to {in_files[name]}. Export it, and --proxy records those calls.")
        else:
            found[variables[0]] = address
    for name, url in found.items():
        if not is_http_url(url):
            raise SetupError(f"{name} is no HTTP URL, so --proxy cannot forward to it. Correct it or unset it.")
    return found, notes


def redirected(environment: Mapping[str, str], upstreams: Mapping[str, str], urls: Sequence[str]) -> dict[str, str]:
    """The variables to add for the program. `urls` are the proxy's, in the order of `upstreams`."""
    added = dict(zip(upstreams, urls, strict=True))
    added[_UPSTREAMS_VARIABLE] = json.dumps(dict(zip(urls, upstreams.values(), strict=True)))
    # Claude Code turns its tool search off behind any address but Anthropic's, and then sends every tool in full.
    if urlsplit(upstreams.get("ANTHROPIC_BASE_URL", "")).hostname == "api.anthropic.com":
        added["ENABLE_TOOL_SEARCH"] = environment.get("ENABLE_TOOL_SEARCH", "true")
    return added


def _dotenv_variables(folder: Path) -> dict[str, str]:
    """By name, the file that sets it. The values are not used: the program may never load that file."""
    found: dict[str, str] = {}
    for file in filter(Path.is_file, (folder / name for name in _DOTENV_FILES)):
        with suppress(OSError):
            found |= dict.fromkeys(_ASSIGNMENT.findall(file.read_text(errors="replace")), file.name)
    return found
