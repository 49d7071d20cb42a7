"""docs/cli.md is made from `--help`. To write it again: python tests/cli/test_reference.py"""

import subprocess
import sys
from pathlib import Path

import click

from otel_traj_collector.cli import program

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
REGENERATE = "python tests/cli/test_reference.py"

INTRODUCTION = f"""\
# Command line

This page is each command's `--help`. After changing a command, write it again with `{REGENERATE}`.

Commands that talk to a service read its address from `--url` or `OTEL_TRAJ_URL`, and a key from `OTEL_TRAJ_API_KEY`.
Results go to standard output in UTF-8; remarks, warnings and errors go to standard error. Times are shown in the local
zone. Control characters in recorded text are shown as escapes such as `\\u001b`. Colour appears only on a terminal, and
`NO_COLOR=1` turns it off.

| exit code | meaning |
| --- | --- |
| 0 | Done, also when nothing matched |
| 1 | It failed, and one line says what to do |
| 2 | The command line is wrong |
| 130 | Interrupted by Ctrl-C |
| 141 | The reader of its output went away |
"""


def sections(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from sections(command.get_command(context, child), child, context)


def reference():
    return "\n".join([INTRODUCTION, *sections(program, "otel-traj")])


def test_the_reference_matches_the_help(tmp_path):
    # In a process of its own: click remembers the help option that another test gave a command by running it alone.
    subprocess.run([sys.executable, __file__, fresh := tmp_path / "cli.md"], check=True)
    assert PAGE.read_text("utf-8") == fresh.read_text("utf-8"), f"docs/cli.md is out of date. Run: {REGENERATE}"


if __name__ == "__main__":
    Path(sys.argv[1] if sys.argv[1:] else PAGE).write_text(reference(), encoding="utf-8")
