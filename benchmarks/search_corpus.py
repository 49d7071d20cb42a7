"""Texts and vectors for many runs, from a few thousand real embeddings.

The sentences are those of the standard library's docstrings, and 64 neighbours are a topic. Each is embedded by the
local model. A run's task is three sentences of one topic, and its summary is the task and two more. Its vectors are the
means of theirs, weighted by length as the model's pooling would, plus an error. The errors are random blends of the
real differences between such a mean and the embedding of the joined text, on a sample. Queries are sentences that no
run has.
"""

import ast
import pickle
import re
import sysconfig
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from otel_traj.search.local_model import LocalModel

TOPICS, SENTENCES_A_TOPIC, QUERIES_A_TOPIC, SAMPLE = 50, 64, 4, 200
TASK, SUMMARY, WHOLE = 3, 5, 20  # In sentences.
_SENTENCE = re.compile(r"(?:^|(?<=\. ))[A-Z][A-Za-z ,'()-]{45,170}\.")


@dataclass
class Corpus:
    sentences: list[str]
    vectors: np.ndarray
    queries: list[str]
    # Keyed by the number of sentences.
    errors: dict[int, np.ndarray]

    def draw(self, runs: int, dice: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each run's topic and sentences. The commonest topic has a fifth of the runs."""
        shares = 1 / np.arange(1, TOPICS + 1)
        topics = dice.choice(TOPICS, runs, p=shares / shares.sum())
        chosen = dice.random((runs, SENTENCES_A_TOPIC)).argsort(axis=1)[:, :WHOLE]
        return topics, chosen + topics[:, None] * SENTENCES_A_TOPIC

    def text(self, chosen: np.ndarray) -> str:
        return " ".join(self.sentences[n] for n in chosen)

    def mean(self, chosen: np.ndarray) -> np.ndarray:
        weighted = self.vectors * np.array([[len(sentence)] for sentence in self.sentences], np.float32)
        return _unit(sum(weighted[column] for column in chosen.T))

    def embed(self, chosen: np.ndarray, dice: np.random.Generator) -> np.ndarray:
        errors = self.errors[chosen.shape[1]]
        blends = dice.standard_normal((len(chosen), SAMPLE), np.float32) / SAMPLE**0.5
        return _unit(self.mean(chosen) + errors.mean(axis=0) + blends @ (errors - errors.mean(axis=0)))


def load(folder: Path) -> Corpus:
    path = folder / "corpus.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(_make()))
    return pickle.loads(path.read_bytes())


def _make() -> Corpus:
    model, dice = LocalModel(), np.random.default_rng(1)
    model.download()
    model.load()
    sentences, queries = [], []
    stock, size = [*chain(*sorted(_modules(), key=len, reverse=True))], SENTENCES_A_TOPIC + QUERIES_A_TOPIC
    for first in range(0, TOPICS * size, size):
        found = stock[first : first + size]
        dice.shuffle(found)
        sentences += found[:SENTENCES_A_TOPIC]
        queries += found[-QUERIES_A_TOPIC:]
    assert len(set(queries) - set(sentences)) == TOPICS * QUERIES_A_TOPIC, "This Python has too few docstrings."
    corpus = Corpus(sentences, np.array(model.embed(sentences), np.float32), queries, {})
    for length in (TASK, SUMMARY):
        chosen = corpus.draw(SAMPLE, dice)[1][:, :length]
        corpus.errors[length] = np.array(model.embed([*map(corpus.text, chosen)]), np.float32) - corpus.mean(chosen)
    return corpus


def _modules() -> list[list[str]]:
    root, topics, seen = Path(sysconfig.get_path("stdlib")), {}, set()
    for path in sorted([*root.glob("*.py"), *root.glob("*/*.py")]):
        if (topic := path.relative_to(root).parts[0]) in ("test", "site-packages", "pydoc_data", "encodings"):
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                for sentence in _SENTENCE.findall(" ".join((ast.get_docstring(node) or "").split())):
                    if sentence not in seen:
                        seen.add(sentence)
                        topics.setdefault(topic, []).append(sentence)
    return list(topics.values())


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
