"""Fuzz the parsers with atheris, one at a time. A run that was stopped goes on where it was.

Each target keeps its corpus, ledger, log and finds in a folder of its own. Once a find is mended, move its
`.input` file to tests/fuzz/finds/TARGET/, where the tests replay it.
"""

import argparse
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

HERE = Path(__file__).resolve().parent
_MAX_CRASHES = 5


def main():
    sys.path[:1] = [str(HERE.parents[1]), str(HERE.parent)]
    from fuzz.targets import TARGETS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--cpu-seconds", type=float, default=600, help="for each target, earlier runs included")
    parser.add_argument("--state", type=Path, default=Path(tempfile.gettempdir()) / "otel-traj-fuzz")
    parser.add_argument("--replay", action="store_true", help="only run the finds again, and set the mended ones aside")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no target is called {min(unknown)}. Choose from: {', '.join(TARGETS)}.")
    is_clean = True
    for target in options.targets or TARGETS:
        folder = options.state.resolve() / target
        for name in ("corpus", "finds"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        if options.replay:
            _replay(target, folder)
        else:
            is_clean &= _fuzz(target, folder, options.cpu_seconds)
        is_clean &= _report(target, folder)
    return 0 if is_clean else 1


def _fuzz(target, folder, cpu_s):
    from fuzz.worker import read_ledger

    with (folder / "log").open("ab") as log:
        for _ in range(_MAX_CRASHES):
            if read_ledger(folder)["cpu_s"] >= cpu_s:
                return True
            command = [sys.executable, HERE / "worker.py", target, folder, str(cpu_s)]
            subprocess.run(command, stdout=log, stderr=log, check=False)
    print(f"{target}: its process keeps dying. See {folder / 'log'}.")
    return False


def _finds(folder):
    return sorted(path for path in (folder / "finds").iterdir() if path.suffix != ".txt")


def _replay(target, folder):
    from fuzz.targets import run_input

    for path in _finds(folder):
        try:
            run_input(target, path.read_bytes())
        except Exception:
            traceback.print_exc(limit=-4)
        else:
            # Only fuzzing can tell that an input is no longer slow.
            if "TooSlow" not in path.name:
                (folder / "mended").mkdir(exist_ok=True)
                path.replace(folder / "mended" / path.name)
                path.with_suffix(".txt").unlink(missing_ok=True)


def _report(target, folder):
    from fuzz.worker import read_ledger

    ledger, finds = read_ledger(folder), _finds(folder)
    print(f"{target:14}{ledger['executions']:>11,} executions{ledger['cpu_s']:>7.0f} CPU s{len(finds):>4} finds")
    print("".join(f"  {path}\n" for path in finds), end="", flush=True)
    return not finds


if __name__ == "__main__":
    sys.exit(main())
