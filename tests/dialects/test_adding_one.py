import json
import re
from types import ModuleType

from otel_traj.dialects import reading
from support.needs import ROOT
from support.spans import Tracing, said


def test_the_manuals_example_reads_a_call(monkeypatch):
    [source] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    acme = ModuleType("acme")
    exec(source, vars(acme))
    monkeypatch.setattr(reading, "DIALECTS", [acme, *reading.DIALECTS])
    attributes = {"kind": "llm", "model": "m", "answer": "Hello", "tokens.in": 3, "tokens.out": 1}
    attributes["messages"] = json.dumps([{"role": "user", "content": "Hi"}])
    tracing = Tracing()
    with tracing.span("ask", {f"acme.{key}": value for key, value in attributes.items()}):
        pass

    [turn] = tracing.document()["data"]["turns"]

    assert said(turn) == ["user: Hi", "assistant: Hello"]
    assert (turn["request_model"], turn["input_tokens"], turn["output_tokens"]) == ("m", 3, 1)
