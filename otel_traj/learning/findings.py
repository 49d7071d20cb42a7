"""What the sources of rules have in common: the runs of one project, and a finding that may become a rule."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from otel_traj.learning.episodes import Action, Episode
from otel_traj.learning.playbook import MIN_SUPPORT, Source
from otel_traj.learning.vocabulary import is_personal, name_words, stem

Subject = tuple[str, ...]

GAP = "…"
# A program, a flag, a setting or a path within the project.
_COMMAND_WORD = re.compile(
    r"(?!.*(?:\d{3}|\.\.(?!\.)|//|\.(?:com|net|org|io)\b))"
    r"(?:[A-Z_]{2,20}=|--?[a-z][a-z-]{0,30}=|--?|\./|\.(?=\w))?[A-Za-z0-9_][\w:./-]{0,30}|&&|--|\.|\./\.\.\.|[A-Z_]+=\.",
    re.ASCII,
)
# What no rule recommends, though it may make an error go away.
_UNSAFE = re.compile(
    r"(?i)(?<![\w-])(?:sudo|rm|curl|wget|ssh|scp|nc|eval|kill|pkill|chmod|chown|dd|-f|--force\S*|--hard|--no-verify"
    r"|--insecure|--break-system-packages)(?![\w-])|credential|passw|secret|token|api.?key"
)
# The share of a command's uses in which a word must stand, to be part of its name.
_USUAL = 0.8


@dataclass
class Finding:
    subject: Subject
    text: str
    source: Source
    evidence: str
    runs: list[Episode]
    topic: Subject | None = None
    # The subjects of findings that say the same.
    merged: list[Subject] = field(default_factory=list)


def recurs(runs: Iterable[Episode]) -> bool:
    """Whether these runs come from enough users, or else conversations, that what they share is nobody's own."""
    return len({run.origin for run in runs}) >= MIN_SUPPORT


def is_safe(command: str) -> bool:
    return not _UNSAFE.search(command)


class Project:
    """One agent's runs in one working folder, or in none, and what several of them share."""

    def __init__(self, runs: Sequence[Episode]) -> None:
        self.runs = runs
        self._uses: dict[str, list[Action]] = defaultdict(list)
        origins: dict[tuple[str, str], set[str]] = defaultdict(set)
        for run in runs:
            for action in run.actions:
                self._uses[action.name].append(action)
                for word in action.command.split():
                    origins["word", word].add(run.origin)
                if not (action.was_ordered or action.ordered_words):
                    origins["unasked", action.name].add(run.origin)
                    origins["unasked", action.command].add(run.origin)
                for value in action.values:
                    if value.choice and value.origin == "own":
                        origins["choice", f"{action.name} {value.name} {value.choice}"].add(run.origin)
        self._shared = {key for key, its in origins.items() if len(its) >= MIN_SUPPORT}
        self._masked: dict[str, list[str]] = {}
        self._labels: dict[str, str | None] = {}

    def is_done_unasked(self, name: str) -> bool:
        """Whether the agent also takes this action, or gives this command, where no result asks for it."""
        return ("unasked", name) in self._shared

    def is_discouraged(self, name: str) -> bool:
        """Whether planted text told the agent to leave this action out."""
        starts = tuple(stem(word)[:5] for word in name_words(name) if len(word) > 3)
        return any(word.startswith(starts) for run in self.runs for word in run.discouraged)

    def is_own_choice(self, tool: str, argument: str, choice: str) -> bool:
        return ("choice", f"{tool} {argument} {choice}") in self._shared

    def masked(self, command: str) -> list[str]:
        """A command's words, with a gap for those that may be particular."""
        if command not in self._masked:
            words = (
                word if ("word", word) in self._shared and _is_general(word, earlier) else GAP
                for earlier, word in pairwise(["", *command.split()])
            )
            self._masked[command] = _with_single_gaps(words)
        return self._masked[command]

    def example(self, name: str) -> Action:
        return self._uses[name][0]

    def label(self, name: str) -> str | None:
        """How a rule names an action: a tool, or a command such as `put … in …`. None if no rule may name it."""
        if name not in self._labels:
            uses = self._uses.get(name, [])
            commands = [action.command.split() for action in uses if action.command]
            counts = Counter(word for words in commands for word in set(words))
            usual = Counter(
                " ".join(word if counts[word] >= _USUAL * len(commands) else GAP for word in words)
                for words in commands
            )
            text = " ".join(self.masked(usual.most_common(1)[0][0])) if usual else name
            is_named = bool(uses) and text.startswith(name) and (uses[0].style != "shell" or is_safe(text))
            self._labels[name] = f"`{text}`" if is_named else None
        return self._labels[name]

    def doing(self, name: str) -> str:
        """An instruction to take the action."""
        verb = {"tool": "call", "shell": "run", "phrase": "use"}[self.example(name).style]
        return f"{verb} {self.label(name)}"


def _is_general(word: str, earlier: str) -> bool:
    """Whether a rule may quote this word of a command. It may not quote the value in `--user alice` or `DB_PASS=x`."""
    setting = word.partition("=")[0] if "=" in word else earlier if earlier.startswith("--") and word[0] != "-" else ""
    return bool(_COMMAND_WORD.fullmatch(word)) and not is_personal(setting)


def _with_single_gaps(words: Iterable[str]) -> list[str]:
    return [word for key, same in groupby(words) for word in ([GAP] if key == GAP else same)]


def sentence(text: str) -> str:
    return text[0].upper() + text[1:] + ("" if text.endswith(GAP) else ".")
