"""`save-test`: a recorded run as a pytest test."""

from pathlib import Path

import click

from otel_traj.errors import SetupError
from otel_traj_collector.cli.options import url_option
from otel_traj_collector.cli.replay import load_recording
from otel_traj_collector.terminal import note, one_line, write


@click.command("save-test")
@click.argument("run", metavar="RUN")
@click.option(
    "--output",
    "-o",
    "folder",
    type=click.Path(path_type=Path, file_okay=False),
    default=".",
    metavar="FOLDER",
    help="Where to write the two files.  [default: here]",
)
@click.option("--name", help="The test's name, which the files have too.  [default: from the task]")
@click.option("--force", is_flag=True, help="Replace files of these names.")
@url_option
def save_test(run: str, folder: Path, name: str | None, force: bool, url: str | None) -> None:
    """Write a run as a file to replay, and a pytest test to fill in.

    RUN is an id, its first few digits, or a file of documents. The test asserts the run's state-changing tool calls.
    """
    from otel_traj.replay.saving import files_for_test

    recording = load_recording(run, url)
    files = {folder / file: content for file, content in files_for_test(recording, name).items()}
    try:
        if not force and (taken := next((path for path in files if path.exists() or path.is_symlink()), None)):
            raise SetupError(f"{taken} exists, so nothing was written. Give another --name, or add --force.")
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            path.write_bytes(content)
    except OSError as error:
        raise SetupError(f"Cannot write to {folder}: {error.strerror}. Choose another --output.") from None
    write([one_line(str(path)) for path in files])
    note("Put your agent's call in the test. The recording holds the whole conversation: read it before you commit it.")
