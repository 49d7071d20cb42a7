"""Things that a fresh machine may lack. Tests skip without them, except in CI."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def lacking(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def shared(relative):
    path = ROOT.parent / "shared" / relative
    return path if path.exists() else lacking(f"../shared/{relative}")


def program(*names):
    """The path of the first of these that is installed. Servers lie in sbin, which is not on every PATH."""
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/local/sbin", "/usr/sbin"])
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None) or lacking(f"{names[0]} on PATH")


def browser():
    """The path of Chromium or Chrome. CHROMIUM names one that is not on PATH."""
    return os.environ.get("CHROMIUM") or program("chromium", "chromium-browser", "google-chrome")


def otelcol():
    """The Collector that `make collector` built, or the one that OTELCOL names."""
    locate = ["sh", ROOT / "collector/distribution/build.sh", "--path"]
    path = os.environ.get("OTELCOL") or subprocess.check_output(locate, text=True).strip()
    return path if Path(path).is_file() else lacking("the Collector, which `make collector` builds with Go")
