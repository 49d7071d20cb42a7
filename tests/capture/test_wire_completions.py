import httpx
import openai
import pytest

from otel_traj.document import Other
from support.llm import json_answer, sse_answer
from support.llm_loop import document

BODY = {"id": "cmpl-1", "object": "text_completion", "created": 1, "model": "gpt-3.5-turbo-instruct"}
USAGE = {"prompt_tokens": 1000, "completion_tokens": 2, "total_tokens": 1002}

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")


def choice(words, reason, *logprobs, **fields):
    return {"index": 0, "text": words, "finish_reason": reason, "logprobs": {"token_logprobs": logprobs}} | fields


@pytest.fixture
def client(llm):
    return openai.OpenAI(base_url=f"{llm.url}/v1", api_key="k")


@pytest.mark.parametrize("streams", [False, True], ids=["plain", "streamed"])
def test_a_completion_is_a_run(llm, captured, client, streams):
    chunks = [{"choices": [choice("Hel", None, -1)]}, {"choices": [choice("lo", "length", -2)]}]
    stream = sse_answer([*(BODY | chunk for chunk in chunks), BODY | {"choices": [], "usage": USAGE}, "[DONE]"])
    whole = json_answer(BODY | {"choices": [choice("Hello", "length", -1, -2)], "usage": USAGE})
    llm.script(stream if streams else whole)
    list(client.completions.create(model="m", prompt="Greet:", max_tokens=2, logprobs=0, stream=streams))
    data = document(captured)
    (turn,) = data.turns
    assert [(each.role, each.text) for each in turn.messages] == [("user", "Greet:"), ("assistant", "Hello")]
    assert (turn.stop_reason, turn.logprobs, data.metadata.total_tokens) == ("max_tokens", [-1, -2], 1002)
    assert captured.only("text_completion").name == "text_completion m"


def test_token_ids_as_vllm_takes_and_gives_them(llm, captured, client):
    llm.script(json_answer(BODY | {"choices": [choice("Hi", "stop", prompt_token_ids=[1, 2], token_ids=[3])]}))
    client.completions.create(model="m", prompt=[1, 2])
    (turn,) = document(captured).turns
    assert turn.messages[0].content == [Other("token_ids", [1, 2])]
    assert (turn.prompt_token_ids, turn.completion_token_ids) == ([1, 2], [3])


def test_azure_names_the_model_in_the_path_and_other_apis_are_left_alone(llm, captured):
    llm.default = json_answer(BODY | {"choices": [choice("Hi", "stop")]})
    for path in ("/editor/completions", "/openai/deployments/mine/completions"):
        httpx.post(llm.url + path, json={"prompt": "Greet:"})
    assert document(captured).turns[0].request_model == "mine"
