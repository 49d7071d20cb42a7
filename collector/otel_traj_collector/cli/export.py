"""`export`, and the options and output files that `convert` shares with it."""

import gzip
import os
import secrets
import shutil
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, Self, cast, get_args

import click
import msgspec

from otel_traj.client import Client
from otel_traj.document import Trajectory
from otel_traj.errors import InvalidInputError, SetupError
from otel_traj.formats.exporters.exporting import Export, Report
from otel_traj.formats.exporters.registry import NAMES, Options, RewardField
from otel_traj.settings import fits_a_header, is_http_url
from otel_traj_collector.cli.options import any_given, filter_options, together, url_option, whole_id
from otel_traj_collector.display import counted
from otel_traj_collector.terminal import one_line

# A folder of tables. The other formats are one stream, which the service can send too.
_PARQUET = "parquet"
_FORMATS = (*NAMES, _PARQUET)

_FILE = click.Path(path_type=Path, dir_okay=False, allow_dash=True, readable=False)

output_options = together(
    click.option(
        "--to",
        type=click.Choice(_FORMATS),
        default=Options.to,
        show_default=True,
        metavar="FORMAT",
        help=f"One of {', '.join(_FORMATS)}.",
    ),
    click.option(
        "--output",
        "-o",
        type=click.Path(path_type=Path, allow_dash=True, readable=False),
        help="Write this file, with gzip if it ends in .gz. For parquet, this folder.",
    ),
    click.option("--endpoint", metavar="URL", help="With --to otlp: send the spans to this OTLP/HTTP address."),
    click.option("--header", "headers", multiple=True, metavar="NAME=VALUE", help="For --endpoint. May be repeated."),
    click.option(
        "--reward-from",
        type=click.Choice(get_args(RewardField)),
        default=Options.reward_from,
        show_default=True,
        help="The reward for trl-kto, trl-dpo and art. Runs that lack it are left out.",
    ),
    click.option(
        "--threshold",
        default=Options.threshold,
        show_default=True,
        help="For trl-kto: the lowest reward that is labelled true.",
    ),
    click.option("--allow-inexact", is_flag=True, help="Also train on runs whose fidelity is not exact."),
    click.option("--per-reply", is_flag=True, help="Make an example of each reply, with all before it as its prompt."),
    click.option("--group-by-task", is_flag=True, help="Put runs that have no group in one with those of equal task."),
    click.option("--drop-duplicates", is_flag=True, help="Keep one of the runs with the same tools and messages."),
    click.option(
        "--validation-share",
        type=click.FloatRange(0, 1, max_open=True),
        default=Options.validation_share,
        metavar="SHARE",
        help="Set about this share of the groups aside, such as 0.1.",
    ),
    click.option("--validation-output", type=_FILE, help="The file for the groups that are set aside."),
    click.option("--dry-run", is_flag=True, help="Write nothing, and only count."),
)


@dataclass(frozen=True)
class Output:
    to: str
    options: Options
    path: Path | None
    validation_path: Path | None
    endpoint: str | None
    headers: dict[str, str]

    @classmethod
    def take(cls, given: dict[str, Any]) -> Self:
        """Removes the values of `output_options` from `given`."""
        to = given["to"]
        if to == _PARQUET:
            given["to"] = Options.to  # The tables are made from plain documents.
        options = Options(**{field.name: given.pop(field.name) for field in fields(Options)})
        paths = [None if (path := given.pop(name)) == Path("-") else path for name in ("output", "validation_output")]
        return cls(to, options, paths[0], paths[1], given.pop("endpoint"), dict(map(_header, given.pop("headers"))))

    def __post_init__(self) -> None:
        if self.to == _PARQUET:
            self._check_parquet()
        elif self.path and self.path.is_dir():
            raise click.UsageError(f"--output {self.path} is a directory. Name a file, or add --to parquet.")
        if self.endpoint is not None and (self.options.to != "otlp" or self.path or self.options.validation_share):
            raise click.UsageError("--endpoint goes with --to otlp, and without --output or --validation-share.")
        if self.headers and self.endpoint is None:
            raise click.UsageError("--header goes with --endpoint.")
        if bool(self.options.validation_share) != bool(self.validation_path) and not self.options.dry_run:
            raise click.UsageError("Give --validation-share and --validation-output FILE together.")
        if self.path and self.validation_path and self.path.resolve() == self.validation_path.resolve():
            raise click.UsageError("Give --output and --validation-output different files.")

    def _check_parquet(self) -> None:
        if not (self.path or self.options.dry_run):
            raise click.UsageError("--to parquet writes five files, and needs --output FOLDER.")
        if self.path and self.path.exists() and not self.path.is_dir():
            raise click.UsageError(f"--to parquet writes into a folder, and {self.path} is a file.")
        if self.options.validation_share or self.validation_path:
            raise click.UsageError("--to parquet goes without --validation-share and --validation-output.")
        if missing := next((name for name in ("pyarrow", "genai_prices") if find_spec(name) is None), None):
            raise SetupError(f'--to parquet needs {missing}. Run: pip install "otel-traj[parquet]"')

    @property
    def shows_progress(self) -> bool:
        """On a terminal, unless the lines go there too."""
        goes_elsewhere = self.path or self.endpoint or self.options.dry_run or not sys.stdout.isatty()
        return bool(goes_elsewhere) and sys.stderr.isatty()

    def write(self, trajectories: Iterable[Trajectory]) -> Report:
        export = Export(self.options)
        if self.to == _PARQUET:
            _write_tables(export, trajectories, None if self.options.dry_run else self.path)
        elif self.options.dry_run:
            _write_pieces(export, trajectories, [])
        elif self.endpoint is not None:
            self._send(export, trajectories, self.endpoint)
        else:
            with _open_outputs(self.path, *([self.validation_path] if self.validation_path else [])) as files:
                _write_pieces(export, trajectories, files)
        return export.report

    def print_report(self, report: Report) -> None:
        verb = "Would export" if self.options.dry_run else "Exported"
        aside = f", {report.validation_lines:,} of them for validation" if self.options.validation_share else ""
        form = "tables" if self.to == _PARQUET else counted(report.lines, "line")
        lines = [
            f"{verb} {report.exported:,} of {counted(report.runs, 'run')} as {form} "
            f"of {self.to}{aside}. Left out {report.runs - report.exported:,}{':' if report.left_out else '.'}"
        ]
        by_count = sorted(report.left_out.items(), key=lambda item: -item[1])
        lines += [f"{count:>9,}  {one_line(reason)}" for reason, count in by_count]
        lines += [f"{what[0].upper()}{what[1:]}: {count:,}" for what, count in report.notes.items()]
        click.echo("\n".join(lines), err=True)

    def _send(self, export: Export, trajectories: Iterable[Trajectory], endpoint: str) -> None:
        # Slow to load, and seldom needed.
        from otel_traj.client.batches import send_to_backend
        from otel_traj.client.sender import RETRIES, Advice, Sender, traces_url

        if not is_http_url(endpoint.strip()):
            raise SetupError("--endpoint must be an OTLP/HTTP address such as http://127.0.0.1:4318.")
        advice = Advice("Check --endpoint.", "Check --header.")
        with closing(Sender(traces_url(endpoint), advice, self.headers, retries=RETRIES)) as sender:
            rejection = send_to_backend(sender, export.spans(trajectories))
        if rejection.lost:
            self.print_report(export.report)
            rejected = counted(rejection.lost, "span")
            raise InvalidInputError(f"{sender.name} rejected {rejected}, and kept the rest. {rejection.reason}")


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@output_options
@filter_options
@url_option
def export(ids: tuple[str, ...], url: str | None, **given: Any) -> None:
    """Write trajectories as a backup, for another tool, or as training data.

    The output is JSON Lines, newest run first, on standard output or in --output, which gets its name only when it is
    whole. A count of what was left out, and why, follows on standard error. --to parquet writes a folder of tables.

    With IDs, or their first few digits, only those runs are written, in that order.
    """
    output = Output.take(given)
    if ids and any_given(given):
        raise click.UsageError("Give either ids or filters.")
    hidden = not output.shows_progress
    with Client(url) as client:
        # Plain documents leave the work of formatting to this process, and the service to its ingest.
        records = _named(client, ids) if ids else client.export(**given)
        count = None if hidden else len(ids) or client.stats(**given)["count"]
        with click.progressbar(
            records, count, show_pos=True, file=sys.stderr, hidden=hidden, update_min_steps=(count or 0) // 1000 + 1
        ) as progress:
            report = output.write(msgspec.convert(record, Trajectory) for record in progress)
    output.print_report(report)


def _named(client: Client, ids: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """Each run once. An unknown id is an error, where a filter would pass over it."""
    seen = set()
    for record in map(client.get, [whole_id(client, given) for given in ids]):
        if record["id"] not in seen:
            seen.add(record["id"])
            yield record


def _write_pieces(export: Export, trajectories: Iterable[Trajectory], files: list[BinaryIO]) -> None:
    with closing(export.pieces(trajectories)) as pieces:
        for split, piece in pieces:
            if piece:
                files[split == "validation"].write(piece)


def _write_tables(export: Export, trajectories: Iterable[Trajectory], folder: Path | None) -> None:
    """Without a folder, the rows are only counted."""
    from otel_traj.formats.exporters import tables

    paths = [folder / f"{name}.parquet" if folder else Path(os.devnull) for name in tables.SCHEMAS]
    with _output_folder(folder) if folder else nullcontext(), _open_outputs(*paths) as files:
        tables.write(export.runs(trajectories), dict(zip(tables.SCHEMAS, files, strict=True)), export.report)


@contextmanager
def _output_folder(folder: Path) -> Iterator[None]:
    """Makes the folder and its parents. Those that a failure leaves empty go again."""
    missing: list[Path] = []
    try:
        missing += (each for each in (folder, *folder.parents) if not each.exists())
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise SetupError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    finally:
        for each in missing:
            with suppress(OSError):
                each.rmdir()


def _header(text: str) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and name.replace("-", "").replace("_", "").isalnum() and fits_a_header(text)):
        raise click.UsageError("Write --header as NAME=VALUE, in ASCII.")
    return name, value


@contextmanager
def _open_outputs(*paths: Path | None) -> Iterator[list[BinaryIO]]:
    """A file for each path, where None is standard output. No file is replaced unless all were written."""
    renames: dict[Path, Path] = {}
    # A scheduler's timeout must remove the partial files, as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with ExitStack() as files:
            yield [_open(path, files, renames) if path else sys.stdout.buffer for path in paths]
            sys.stdout.buffer.flush()
        for partial in renames:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        for partial, final in renames.items():
            partial.replace(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        names = " and ".join(str(path or "standard output") for path in paths)
        raise SetupError(f"Cannot write {names}: {error.strerror}. Check the folder and its free space.") from error
    finally:
        for partial in renames:
            with suppress(OSError):
                partial.unlink()
        signal.signal(signal.SIGTERM, previous)


def _open(path: Path, files: ExitStack, renames: dict[Path, Path]) -> BinaryIO:
    if path.exists() and not path.is_file():
        # A pipe or a device must not be replaced.
        file = files.enter_context(path.open("wb"))
    else:
        final = path.resolve()
        partial = final.with_name(f".{final.name[:50]}.{secrets.token_hex(4)}.partial")
        renames[partial] = final
        file = files.enter_context(partial.open("xb"))
        if final.exists():
            shutil.copymode(final, partial)
    if path.suffix == ".gz":
        return cast(BinaryIO, files.enter_context(gzip.GzipFile(path.name, "wb", compresslevel=6, fileobj=file)))
    return file
