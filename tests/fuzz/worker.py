"""One atheris process on one target. It keeps each find and goes on, until the target's CPU seconds are spent."""

import hashlib
import json
import os
import signal
import sys
import time
import traceback
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_MAX_INPUT_BYTES = 200_000
_MAX_INPUT_CPU_S = 5

# The source that guides each target, by its coverage and its string constants. All else runs at full speed.
_READING = "formats/files/*.py"
_SOURCES = {
    "otlp": ["otlp/*.py"],
    "bounds": ["otlp/bounds.py"],
    "dialects": ["dialects/**/*.py", "assembly/**/*.py"],
    "reprs": ["dialects/letta/reprs.py", "dialects/values.py"],
    "providers": ["providers/*.py"],
    "documents": [_READING, "formats/importers/*.py", "document/*.py"],
    "interchange": [_READING, "formats/importers/atif*.py", "formats/importers/letta/trajectory_v1.py"],
    "letta_code": ["formats/importers/letta/*.py"],
    "letta_records": ["letta/records.py", "letta/spans.py", "dialects/letta/conventions.py", "dialects/letta/spans.py"],
    "redaction": ["redaction/*.py"],
}


class TooSlow(BaseException):
    """No `except Exception` in the code under test catches this."""


def read_ledger(folder):
    path = folder / "ledger.json"
    return json.loads(path.read_text()) if path.exists() else {"executions": 0, "cpu_s": 0.0}


def place_of(error):
    """The error's type, and the innermost function of ours. Line numbers would change with every edit."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(str(ROOT))]
    # Where the stack or the time runs out is a matter of chance, so those are named by their way in.
    ours = [frame for frame in frames if not frame.filename.startswith(str(ROOT / "tests"))]
    frame = ours[0] if ours and isinstance(error, RecursionError | TooSlow) else frames[-1]
    line = hashlib.sha256((frame.line or "").encode()).hexdigest()[:4]
    return f"{Path(frame.filename).stem}-{frame.name.strip('<>')}-{type(error).__name__}-{line}"


def _keep(folder, data, error):
    path = folder / "finds" / f"{place_of(error)}.input"
    if not path.exists() or len(data) < path.stat().st_size:
        path.write_bytes(data)
        path.with_suffix(".txt").write_text("".join(traceback.format_exception(error, limit=-12)), errors="replace")


def _too_slow(*_):
    raise TooSlow(f"one input took more than {_MAX_INPUT_CPU_S} CPU seconds")


def fuzz(target, folder, cpu_s):
    import atheris

    files = [file for pattern in _SOURCES[target] for file in ROOT.glob(f"otel_traj/{pattern}")]
    others = (file.relative_to(ROOT).with_suffix("") for file in {*ROOT.glob("otel_traj/**/*.py")} - {*files})
    plain = [".".join(module.parts).removesuffix(".__init__") for module in others]
    with atheris.instrument_imports(include=["otel_traj"], exclude=plain):
        from fuzz import mutation, seeds, targets

    for data in seeds.inputs_of(target):
        (folder / "corpus" / hashlib.sha1(data).hexdigest()).write_bytes(data)
    words = mutation.words_in(files)
    ledger, counted_until = read_ledger(folder), time.process_time()
    signal.signal(signal.SIGPROF, _too_slow)

    def execute(data):
        nonlocal counted_until
        if not data:
            return
        signal.setitimer(signal.ITIMER_PROF, _MAX_INPUT_CPU_S)
        try:
            targets.run_input(target, data)
        except (Exception, TooSlow) as error:
            _keep(folder, data, error)
        signal.setitimer(signal.ITIMER_PROF, 0)
        ledger["executions"] += 1
        if (now := time.process_time()) > counted_until + 1:
            ledger["cpu_s"] += now - counted_until
            counted_until = now
            (folder / "ledger.new").write_text(json.dumps(ledger))
            (folder / "ledger.new").replace(folder / "ledger.json")
            if ledger["cpu_s"] >= cpu_s:
                os._exit(0)  # libFuzzer can only stop by the wall clock or a count.

    options = [f"-max_len={_MAX_INPUT_BYTES}", "-len_control=0", "-cross_over=0", f"-artifact_prefix={folder}/finds/"]
    arguments = [sys.argv[0], str(folder / "corpus"), *options]
    # Fuzz() replaces Mutate, so that is looked up late.
    mutator = mutation.Mutator(words, lambda data, size: atheris.Mutate(data, size))
    atheris.Setup(arguments, execute, custom_mutator=mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    sys.path[:1] = [str(ROOT), str(ROOT / "tests")]
    fuzz(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]))
