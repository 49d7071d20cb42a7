"""openai 2.x sends with httpx, and 3.x with httpx2. `make test` installs 2.x in a folder of the virtualenv."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.needs import ROOT, lacking

RERUN = """
import sys, openai, pytest
assert openai.__version__.startswith("2."), openai.__version__
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


@pytest.mark.slow
def test_the_openai_tests_pass_with_its_previous_generation():
    folder = Path(sys.prefix) / "openai-2"
    if not folder.exists():
        lacking("openai 2.x, which make test installs")
    files = [f"tests/capture/test_{name}.py" for name in ("wire_openai", "streams", "documents")]
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    ran = subprocess.run([sys.executable, "-c", RERUN, *files], cwd=ROOT, env=environment, capture_output=True)
    assert ran.returncode == 0, (ran.stdout + ran.stderr).decode()
