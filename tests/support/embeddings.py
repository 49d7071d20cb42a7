"""An embeddings endpoint's answers, for `ScriptedServer`."""

import random

from support.llm import json_answer


def scattered(text, width=8):
    """A random direction for each text."""
    dice = random.Random(text)
    return [dice.gauss(0, 1) for _ in range(width)]


def embeddings(vector_of=scattered):
    def answer(request):
        data = [{"index": n, "embedding": vector_of(text)} for n, text in enumerate(request.json["input"])]
        return json_answer({"data": data[::-1]})

    return answer


def refusal(status):
    return json_answer({"error": {"message": "No, sk-secret."}}, status, {"retry-after-ms": "1"})
