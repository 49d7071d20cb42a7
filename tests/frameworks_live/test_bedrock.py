import pytest

from support.llm_bedrock import reply, tool_use


@pytest.mark.parametrize(
    "client",
    [
        # Many Lambda functions still have urllib3 1.
        pytest.param("boto3", marks=pytest.mark.pip("boto3==1.44.23", "urllib3==1.26.20")),
        pytest.param("aiobotocore", marks=pytest.mark.pip("aiobotocore==3.11.0")),
    ],
)
def test_a_tool_error(live, client):
    live.model.script(reply(tool_use("c1", "lookup", {"order": 7})), reply({"text": "It is lost."}))
    done = live.run("bedrock_agent.py", client, env={"AWS_EC2_METADATA_DISABLED": "true"})
    live.check(task="Where is order 7?", turns=2, tools=["lookup"], tool_errors=1, tokens=78)
    assert "otel-traj failed" not in done.stderr
