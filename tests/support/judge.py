"""Scripted answers of a judge and of an embeddings endpoint, and what the judge was shown."""

import json
import re
import zlib

from support.llm import Answer, json_answer
from support.llm_openai import completion

VERDICT = {
    "summary": "The agent refunded a parcel.",
    "reasoning": "The refund went through.",
    "score": 0.9,
    "tags": ["Refund"],
    "lessons": ["Photograph the packaging first."],
}


def says(content, **fields):
    return json_answer(completion(content, **fields) | {"model": "gpt-4o-mini"})


def verdict(**changes):
    return says(json.dumps(VERDICT | changes))


def after(gate, answer):
    return Answer([gate, *answer.chunks], answer.status, answer.headers)


def shown(request):
    return request.json["messages"][1]["content"]


def runs_in(request):
    return re.findall(r'<run number="(\d+)">\n(.*?)\n</run>', shown(request), re.DOTALL)


def worth(text):
    return float(re.search(r"worth (\d\.\d+)", text)[1])


def by_worth(request):
    """Gives each run the score that its text names after the word "worth"."""
    if not (runs := runs_in(request)):
        return verdict(score=worth(shown(request)))
    scores = [{"run": int(number), "reasoning": "Compared.", "score": worth(text)} for number, text in runs]
    return says(json.dumps({"scores": scores[::-1]}))


def vectors(request):
    data = [
        {
            "object": "embedding",
            "index": at,
            "embedding": [1.0 + byte for byte in zlib.crc32(text.encode()).to_bytes(4)],
        }
        for at, text in enumerate(request.json["input"])
    ]
    return json_answer({"object": "list", "model": "tiny", "data": data})
