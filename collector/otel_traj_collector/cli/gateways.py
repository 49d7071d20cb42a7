"""Finds where a program's files name another address for a provider, which our variable could override.

The addresses are not used: the program may never load the file.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_SAMPLE_SUFFIXES = (".example", ".sample", ".template", ".dist")
_CONFIG_SUFFIXES = (".json", ".jsonc", ".json5", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties")
_CONFIG_FOLDERS = (".", "config", "conf", ".config")
_FILE_LIMIT_CHARS = 2**18
_MOST_FILES = 200

_ASSIGNMENT = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*[\"']?[^\s\"'#]", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*(?:#|//|;).*", re.MULTILINE)
_ADDRESS = re.compile(r"(?<![\w.-])(?P<key>[\w.-]++)[\"']?[ \t]*[=:][ \t]*[\"']?(?P<url>https?://[^\s\"',]+)")
# Keys in lower case and without separators. The first kind says that it is a model's, as `LLM_ENDPOINT` does.
_MODELS_KEY = re.compile(
    r"(?:.*(?:openai|anthropic|claude|gemini|genai|llm|model|inference|openrouter)|ai)"
    r"(?:api)?(?:base|gateway|proxy)?(?:url|uri|host|endpoint|base|gateway)"
)
_BARE_KEY = re.compile(r"(?:api)?baseurl|apibase|gateway(?:url)?")
_PROVIDER_WORDS = {
    "openai": re.compile(r"openai|\bgpt-", re.IGNORECASE),
    "anthropic": re.compile(r"anthropic|claude", re.IGNORECASE),
    "gemini": re.compile(r"gemini|genai", re.IGNORECASE),
}
# Test runners and site builders have a bare `baseUrl` too.
_ABOUT_A_MODEL = re.compile(r"(?<![a-z])(?:llm|model|api[_-]?key)(?![a-z])", re.IGNORECASE)
_PROVIDERS_URL = re.compile(r"https://(?:api\.(?:openai|anthropic)|generativelanguage\.googleapis)\.com(?:/|$)")

# By a word of the command, that coding agent's files. A pattern with no variable is in a project's folder or above.
_AGENT_FILES = {
    "aider": ("$HOME/.aider.*.yml", ".aider.*.yml"),
    "claude": ("$CLAUDE_CONFIG_DIR/settings.json", "$HOME/.claude/settings.json", ".claude/settings*.json"),
    "cn": ("$HOME/.continue/config.*",),
    "codex": ("$CODEX_HOME/*.toml", "$HOME/.codex/*.toml", ".codex/config.toml"),
    "crush": ("$XDG_CONFIG_HOME/crush/crush.json",),
    "goose": ("$XDG_CONFIG_HOME/goose/config.yaml",),
    "mini": (
        *("$MSWEA_GLOBAL_CONFIG_DIR/.env", "$XDG_CONFIG_HOME/mini-swe-agent/.env"),
        "$HOME/Library/Application Support/mini-swe-agent/.env",
    ),
    "openclaw": (
        *("$OPENCLAW_CONFIG_PATH", "$OPENCLAW_STATE_DIR/openclaw.json", "$OPENCLAW_STATE_DIR/.env"),
        *("$OPENCLAW_HOME/.openclaw/openclaw.json", "$HOME/.openclaw/openclaw.json", "$HOME/.openclaw/.env"),
    ),
    "opencode": (
        *("$OPENCODE_CONFIG", "$OPENCODE_CONFIG_DIR/opencode.json*", "$XDG_CONFIG_HOME/opencode/*.json*"),
        *("opencode.json*", ".opencode/opencode.json*"),
    ),
    "openhands": ("$HOME/.openhands/*settings.json", "$HOME/.openhands/config.toml"),
    "pi": ("$PI_CODING_AGENT_DIR/models.json", "$HOME/.pi/agent/models.json"),
    "qwen": ("$HOME/.qwen/settings.json", "$HOME/.qwen/.env", ".qwen/settings.json", ".qwen/.env"),
}
# An agent's program or package, and no model that is named after it, such as `claude-opus-4`.
_AGENT_WORD = re.compile(r"([a-z]+)(?:-(?:ai|chat|cli|code|coding-agent|extra|swe-agent))?(?:@.*|\.(?:cmd|exe|m?js))?")
# Anthropic's SDKs read these in any program.
_PROFILES = ("$ANTHROPIC_CONFIG_DIR/configs/*.json", "$HOME/.config/anthropic/configs/*.json")


def home_in(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or environment.get("USERPROFILE") or "")


def dotenv_variables(environment: Mapping[str, str], folder: Path, command: Sequence[str]) -> dict[str, Path]:
    """Loaders look upward from the current folder or from the script, or in the home folder, or are given a file."""
    paths = _paths_in(folder, command)
    starts = [folder.absolute(), *paths]
    homes = [home_in(environment), *map(Path, filter(None, [environment.get("GEMINI_CLI_HOME")]))]
    places = dict.fromkeys([*homes, *(each for start in starts for each in (*reversed(start.parents), start))])
    files = [file for place in places for pattern in (".env*", ".gemini/.env") for file in _matching(place, pattern)]
    files += [path for path in paths if "env" in path.name.split(".")]
    return {name: file for file in files for name in _ASSIGNMENT.findall(text_of(file))}


def configured(environment: Mapping[str, str], folder: Path, command: Sequence[str]) -> dict[str, Path]:
    """For each of "openai", "anthropic" and "gemini", a configuration file that may name its gateway."""
    found: dict[str, Path] = {}
    for file, owners in _config_files(environment, folder, command):
        text = _COMMENT.sub("", text_of(file))
        # Most gateways speak OpenAI's API, whoever made the model.
        in_file = ["openai", *named] if (named := _named_in(text)) else list(_PROVIDER_WORDS)
        # A web app's own address is among its variables.
        takes_bare_keys = owners is not None or (".env" not in file.name and (named or _ABOUT_A_MODEL.search(text)))
        for key, url in _ADDRESS.findall(text):
            word = re.sub(r"[_.-]", "", key.lower())
            is_a_models = _MODELS_KEY.fullmatch(word[-60:]) or (takes_bare_keys and _BARE_KEY.fullmatch(word))
            if is_a_models and not _PROVIDERS_URL.match(url):
                found = dict.fromkeys(_named_in(key) or owners or in_file, file) | found
    return found


def _named_in(text: str) -> list[str]:
    return [provider for provider, words in _PROVIDER_WORDS.items() if words.search(text)]


def _config_files(
    environment: Mapping[str, str], folder: Path, command: Sequence[str]
) -> Iterator[tuple[Path, list[str] | None]]:
    """Each with the providers that it is for: empty for a coding agent's, which may be for any, and None if unknown."""
    home, folder = home_in(environment), folder.absolute()
    variables = {"XDG_CONFIG_HOME": str(home / ".config"), **environment, "HOME": str(home)}

    def files_at(pattern: str) -> list[Path]:
        if not pattern.startswith("$"):
            return [file for place in (folder, *folder.parents) for file in _matching(place, pattern)]
        name, _, rest = pattern[1:].partition("/")
        start = variables.get(name)
        return [] if not start else _matching(Path(start), rest) if rest else [Path(start)]

    yield from ((file, ["anthropic"]) for pattern in _PROFILES for file in files_at(pattern))
    words = (_AGENT_WORD.fullmatch(Path(word).name) for word in command)
    for agent in sorted({word[1] for word in words if word} & _AGENT_FILES.keys()):
        yield from ((file, []) for pattern in _AGENT_FILES[agent] for file in files_at(pattern))
    paths = _paths_in(folder, command)
    places = dict.fromkeys([folder, *(path if path.is_dir() else path.parent for path in paths)])
    beside = [file for place in places for name in _CONFIG_FOLDERS for file in _matching(place / name, "*")]
    own = [file for file in paths + beside if file.suffix in _CONFIG_SUFFIXES or file.name.startswith(".env")]
    yield from ((file, None) for file in own[:_MOST_FILES])


def _paths_in(folder: Path, command: Sequence[str]) -> list[Path]:
    paths = (Path(os.path.normpath(folder.absolute() / word.rpartition("=")[2])) for word in command[1:])
    return list(filter(os.path.exists, paths))


def _matching(folder: Path, pattern: str) -> list[Path]:
    with suppress(OSError):
        return sorted(file for file in folder.glob(pattern) if not {*file.suffixes} & {*_SAMPLE_SUFFIXES})
    return []


def text_of(file: Path) -> str:
    """A secrets manager may put a pipe there, which only the program should read."""
    with suppress(OSError):
        if file.is_file():
            with file.open(encoding="utf-8-sig", errors="replace") as opened:
                return opened.read(_FILE_LIMIT_CHARS)
    return ""
