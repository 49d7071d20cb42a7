"""A hand-written tool loop on Bedrock: with boto3 and Converse, or with aiobotocore and ConverseStream."""

import asyncio
import json
import os
import sys

CLIENT = {
    "service_name": "bedrock-runtime",
    "region_name": "us-east-1",
    "endpoint_url": os.environ["MODEL_URL"],
    "aws_access_key_id": "dummy",
    "aws_secret_access_key": "dummy",
}
messages = [{"role": "user", "content": [{"text": "Where is order 7?"}]}]
request = {
    "modelId": "amazon.nova-pro-v1:0",
    "messages": messages,
    "toolConfig": {"tools": [{"toolSpec": {"name": "lookup", "inputSchema": {"json": {"type": "object"}}}}]},
}


def answer(use):
    failed = {"toolUseId": use["toolUseId"], "content": [{"text": "No such order."}], "status": "error"}
    messages.append({"role": "assistant", "content": [{"toolUse": use}]})
    messages.append({"role": "user", "content": [{"toolResult": failed}]})


def with_boto3():
    import boto3

    client = boto3.client(**CLIENT)
    while use := client.converse(**request)["output"]["message"]["content"][0].get("toolUse"):
        answer(use)


async def with_aiobotocore():
    from aiobotocore.session import get_session

    async with get_session().create_client(**CLIENT) as client:
        while True:
            use, arguments = None, ""
            async for event in (await client.converse_stream(**request))["stream"]:
                use = event.get("contentBlockStart", {}).get("start", {}).get("toolUse", use)
                arguments += event.get("contentBlockDelta", {}).get("delta", {}).get("toolUse", {}).get("input", "")
            if use is None:
                return
            answer(use | {"input": json.loads(arguments)})


if sys.argv[1] == "boto3":
    with_boto3()
else:
    asyncio.run(with_aiobotocore())
