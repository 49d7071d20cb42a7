import pytest

from support.llm_openai import reply

pytestmark = pytest.mark.pip("pydantic-ai-slim[openai]==2.85.0")


def test_an_answer(live):
    live.model.script(reply("Hello."))
    live.run("pydantic_ai_agent.py")
    live.check(task="Hello?", turns=1, tools=[], tokens=18)
