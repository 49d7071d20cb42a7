"""A stand-in for a language model, so that the example runs with no key. It fills in a template.

Its story follows from its prompt alone. It obeys three kinds of instruction, and else follows its habits.
"""

import json
import random
import re

import httpx
import openai

SCENERY = [
    "The rain had not stopped since morning.",
    "Far away, a dog barked at nothing.",
    "The streets smelled of smoke and wet leaves.",
    "One by one, the lamps came on.",
    "Nobody in the town had seen such a thing before.",
    "The wind turned, and brought the sound of the sea.",
    "An hour went by, and then another.",
    "A door closed somewhere up the hill.",
    "The moon rose late, and was no help at all.",
    "It was the kind of night that people talk about for years.",
]


def story(instructions: str, request: str) -> str:
    habit = random.Random(request)
    subject = request.partition(" about ")[2].rstrip(".")
    has_title = habit.random() < 0.3 or "title" in instructions
    has_dialogue = habit.random() < 0.3 or "dialogue" in instructions
    is_short = habit.random() < 0.3 or re.search(r"short|under \d+ words", instructions)

    sentences = [f"This is the tale of {subject}.", *habit.sample(SCENERY, 3 if is_short else 10)]
    if has_dialogue:
        sentences.append('"Is it too late?" asked a voice. "Not yet," said another.')
    sentences.append("By dawn, all was well.")
    return (f"{subject.title()}\n\n" if has_title else "") + " ".join(sentences)


def client() -> openai.OpenAI:
    """An ordinary `openai` client whose requests never leave the process."""

    def answer(request: httpx.Request) -> httpx.Response:
        system, user = (message["content"] for message in json.loads(request.content)["messages"])
        message = {"role": "assistant", "content": story(system, user)}
        return httpx.Response(
            200, json={"model": "stand-in", "choices": [{"message": message, "finish_reason": "stop"}]}
        )

    in_process = httpx.Client(transport=httpx.MockTransport(answer))
    return openai.OpenAI(base_url="http://stand-in.invalid/v1", api_key="none", http_client=in_process)
