"""Run this file to write the schema anew."""

import json
from pathlib import Path

from otel_traj.document import json_schema

SCHEMA = Path(__file__).parents[1] / "docs/trajectory.schema.json"


def test_the_published_schema_is_the_documents():
    assert json.loads(SCHEMA.read_text()) == json_schema(), "run python tests/test_schema.py"


if __name__ == "__main__":
    SCHEMA.write_text(json.dumps(json_schema(), indent=1) + "\n")
