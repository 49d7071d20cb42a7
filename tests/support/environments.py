"""Third-party packages, each set in a folder of its own that is installed at its first use."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from uv import find_uv_bin

CHECKOUT = Path(__file__).parents[2]
FOLDER = Path(os.environ.get("FRAMEWORKS_DIR") or CHECKOUT / ".venv-frameworks").absolute()
# Installers need the shell's certificates, which tests replace.
_SHELL = dict(os.environ)
_PYTHON = str(Path(sys.executable).resolve())


def with_pip(name, *packages, python=_PYTHON):
    """Holds otel-traj's dependencies but not otel-traj, so that several checkouts can share it."""
    ours = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    uv = find_uv_bin()
    return _installed(
        name,
        [uv, "venv", "--quiet", "--no-project", "--allow-existing", "--python", python, "."],
        [uv, "pip", "install", "--quiet", "--python", ".", *packages, *ours],
    )


def with_npm(name, *packages, node=None):
    """`node` is a version to use instead of the machine's. It comes first, since install scripts may check it."""
    install = ["npm", "install", "--prefix", ".", "--no-audit", "--no-fund"]
    return _installed(name, *([[*install, f"node@{node}"]] if node else []), [*install, *packages])


def _installed(name, *commands):
    digest = hashlib.sha256(repr([command[1:] for command in commands]).encode()).hexdigest()
    folder = FOLDER / f"{name}-{digest[:8]}"
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for command in commands:
                subprocess.run(command, cwd=folder, env=_SHELL, stdin=subprocess.DEVNULL, check=True)
            (folder / ".installed").touch()
    return folder
