"""Things that a fresh machine may lack. Tests skip without them, except in CI."""

import os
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
