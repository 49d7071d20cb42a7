"""A playbook in the files that coding agents read: one marked block of AGENTS.md, CLAUDE.md or a skill's SKILL.md."""

import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from otel_traj.client.offers import repository_of
from otel_traj.client.requests import Json
from otel_traj.errors import InvalidInputError, SetupError
from otel_traj.learning import Rule, playbook_text
from otel_traj.learning.playbook import local_folder
from otel_traj_collector import display
from otel_traj_collector.terminal import one_line

START = "<!-- otel-traj playbook: start -->"
END = "<!-- otel-traj playbook: end -->"

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n?|\n")
# Also what is left of a marker after a slip.
_MARKER = re.compile(r" {0,3}(?:<!?-*\s*)otel-traj playbook", re.IGNORECASE)
_FENCE = re.compile(r"([ \t]*(?:(?:[-*+]|\d+[.)])[ \t]+)*)(`{3,}(?!.*`)|~{3,})")
# Claude Code reads the file that `@path` names, unless that is in a code span.
_CODE_OR_IMPORT = re.compile(r"(?<![`\\])(`+)(?!`).+?(?<!`)\1(?!`)|(?<![\w\\])@(?=\S)")
_SKILL_NAME = re.compile(r"(?=.{1,64}\Z)[a-z0-9]+(?:-[a-z0-9]+)*")


def rules_for(rules: list[Json], folder: Path) -> dict[str, str]:
    """By id, the texts for `folder`: of no project, of it or a folder above it, and of its repository's sub-folders.

    A repository takes no rule from outside itself, such as those of sessions that began in the home folder.
    """
    folder = folder.resolve()
    if root := repository_of(folder):
        # A file in .claude/ or .github/ speaks for the folder that holds that one.
        while any(part.startswith(".") for part in folder.relative_to(root).parts):
            folder = folder.parent
    texts = {}
    for rule in rules:
        if rule["project"] is None:
            texts[rule["id"]] = rule["text"]
        elif (path := Path(local_folder(rule["project"], str(folder)))).is_absolute():
            project = Path(os.path.realpath(path))
            if repository_of(project) != root:
                continue
            if folder.is_relative_to(project):
                texts[rule["id"]] = rule["text"]
            elif root and project.is_relative_to(folder):
                texts[rule["id"]] = f"In `{project.relative_to(folder).as_posix()}/`: {rule['text']}"
    return texts


def block(agent_id: str, version: Json | None, rules: list[str]) -> list[str]:
    """The lines between the markers."""
    lines = ["<!-- `otel-traj playbook` rewrites this block. Change its rules with that command. -->"]
    if version and rules:
        about = f"Version {version['version']} of {agent_id}'s playbook is {display.standing(version['trial'])}."
        text = playbook_text(Rule(id="", text=one_line(rule), source="person") for rule in rules)
        lines += map(_inert, [about, "", *text.split("\n")])
    return lines


def _inert(line: str) -> str:
    """`line` with nothing that could act as a marker, hide what follows it, or import a file."""
    line = one_line(line).replace("<!--", "<\\!--")
    if fence := _FENCE.match(line):
        line = f"{fence[1]}\\{line[fence.end(1) :]}"
    return _CODE_OR_IMPORT.sub(lambda found: found[0] if found[1] else "\\@", line)


def skill_file(folder: Path, agent_id: str) -> tuple[Path, str]:
    """The skill file's path, and the front matter for a new one."""
    # The format allows nothing but the folder's own name.
    name = Path(os.path.normpath(folder.absolute())).name
    if name == "skills" or not _SKILL_NAME.fullmatch(name):
        slug = "-".join([*re.findall("[a-z0-9]+", agent_id.lower()[:50]), "playbook"])
        if name != "skills":
            raise InvalidInputError(
                "A skill's folder must be named with up to 64 lower-case letters, digits and single hyphens. "
                f"Try --skill {folder / slug if folder.is_dir() else folder.with_name(slug)}."
            )
        folder, name = folder / slug, slug
    # The validator ends the front matter at any three hyphens, also in quotes.
    agent = " ".join(re.sub(r"[^\w./-]+|-{2,}", " ", agent_id)[:100].split()) or "this agent"
    description = f"Rules learnt from earlier runs of {agent}. Use at the start of every task, before any command."
    return folder / "SKILL.md", f'---\nname: "{name}"\ndescription: "{description}"\n---\n'


def update(path: Path, lines: list[str], *, may_add: bool, head: str = "") -> bool:
    """Puts `lines` in the file's block, and says whether that changed it. An absent or empty file starts as `head`."""
    target = Path(os.path.realpath(path))
    try:
        before = target.stat() if os.path.lexists(target) else None
        if before and not stat.S_ISREG(before.st_mode):
            raise InvalidInputError("it is no plain file. Name one, such as AGENTS.md")
        old = target.read_bytes().decode(errors="surrogateescape") if before else ""
        new = _with_block(old or head, lines, may_add)
        if new in (old, head):
            return False
        if head:
            target.parent.mkdir(parents=True, exist_ok=True)
        _replace(target, new.encode(errors="surrogateescape"), before)
    except InvalidInputError as error:
        raise InvalidInputError(f"{path} was not changed: {error}.") from None
    except OSError as error:
        raise SetupError(f"{path} was not changed: {error.strerror}. Check the path and its permissions.") from None
    return True


def _with_block(text: str, inside: list[str], may_add: bool) -> str:
    if "\0" in text:
        raise InvalidInputError("it is UTF-16, or no text at all. Save it as UTF-8")
    mark = "\ufeff" * text.startswith("\ufeff")
    lines = _LINE.findall(text.removeprefix(mark))
    markers = list(_markers(lines))
    if not markers:
        if not may_add:
            return text
        eol = found[0] if (found := _LINE_END.search(text)) else "\n"
        gap = "" if not lines else eol * ((not lines[-1].endswith(("\r", "\n"))) + bool(lines[-1].strip()))
        return text + gap + "".join(line + eol for line in (START, *inside, END))
    if [lines[at].strip() for at in markers] != [START, END]:
        where = ", ".join(str(at + 1) for at in markers)
        raise InvalidInputError(
            f"its markers are damaged or doubled (line {where}). Leave one {START} and one {END} after it, "
            "each alone on its line, or delete the block"
        )
    start, end = markers
    eol = lines[start][len(lines[start].rstrip("\r\n")) :]
    return "".join([mark, *lines[: start + 1], *(line + eol for line in inside), *lines[end:]])


def _markers(lines: list[str]) -> Iterator[int]:
    """The indexes of the marker lines that are in no code fence."""
    closing, opened_at, has_any = None, 0, False
    for at, line in enumerate(lines):
        if closing:
            closing = None if closing.fullmatch(line) else closing
        elif fence := _FENCE.match(line):
            closing, opened_at = re.compile(rf"[ \t]{{0,{len(fence[1]) + 3}}}{fence[2]}+\s*"), at
        elif _MARKER.match(line):
            has_any = True
            yield at
    if closing and not has_any:
        raise InvalidInputError(
            f"the code fence on line {opened_at + 1} never ends, and would hold the block. Close it"
        )


def _replace(target: Path, content: bytes, before: os.stat_result | None) -> None:
    """A reader sees the old file or the new one, never a part."""
    if before and before.st_nlink > 1:
        raise InvalidInputError("it has a second name, a hard link, that would keep the old text. Use a symbolic link")
    if before and not os.access(target, os.W_OK):
        raise InvalidInputError("it is read-only. Make it writable")
    draft = target.with_name(f".otel-traj-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if before:
                if os.name == "posix":
                    with suppress(PermissionError):
                        os.fchown(file.fileno(), before.st_uid, before.st_gid)
                draft.chmod(stat.S_IMODE(before.st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
