"""Embeddings from any endpoint that speaks OpenAI's API."""

import math
import statistics
from collections.abc import Sequence
from itertools import combinations
from urllib.parse import urlsplit

from otel_traj import settings
from otel_traj.errors import Error, SetupError, UnavailableError
from otel_traj.llm.endpoint import Endpoint, RequestError, key_for
from otel_traj.store.search.vectors import MAX_WIDTH, Vector, cosine

MODEL_VARIABLE = "OTEL_TRAJ_EMBEDDING_MODEL"
URL_VARIABLE = "OTEL_TRAJ_EMBEDDING_BASE_URL"
KEY_VARIABLE = "OTEL_TRAJ_EMBEDDING_API_KEY"

RETRIES = 2
TIMEOUT_S = 25.0
# An agent waits five seconds for a search.
QUERY_TIMEOUT_S = 3.0

_BATCH = 32
_MAX_CHARACTERS = 4000
_MIN_CHARACTERS = 250
# Servers say with any of these that a text is too long or a batch too large.
_REFUSALS = (400, 413, 422, 500)
_MAX_BASELINE = 0.9
_UNRELATED = (
    "Refund the lamp that arrived broken.",
    "Why does the nightly build fail on import?",
    "Find a quiet hotel in Lisbon for three nights.",
    "Summarise last quarter's revenue by region.",
    "How long should sourdough rise?",
    "Translate this lease into German.",
    "Which vaccines does a puppy need?",
    "Prove that the sum of two odd numbers is even.",
)


class _Refused(Error):
    """The endpoint may object to these texts rather than be down."""


class RemoteModel:
    """Raises UnavailableError for whatever is not one text's fault, so that runs wait instead of failing."""

    def __init__(self, model: str, base_url: str | None, api_key: str | None) -> None:
        self.name = self._model = model
        # The cosine of texts that have nothing in common. Some models put it near 0, others above 0.7.
        self.baseline = 0.0
        self._width: int | None = None
        key = settings.key(key_for(base_url, api_key) or "", f"{KEY_VARIABLE}, else OPENAI_API_KEY,")
        self._endpoint = Endpoint(base_url, key)
        if not settings.is_http_url(self._endpoint.url):
            raise SetupError(f"{URL_VARIABLE} must be an address such as http://localhost:11434/v1.")
        # The rest of the address may hold a secret.
        self._host = urlsplit(self._endpoint.url).netloc.rpartition("@")[2]
        if not (key or base_url or settings.text("OPENAI_BASE_URL")):
            raise SetupError(f"The embedding model {model!r} needs {KEY_VARIABLE}, or a server in {URL_VARIABLE}.")

    def load(self) -> None:
        try:
            vectors = self._request(_UNRELATED, TIMEOUT_S, retries=0)
        except _Refused:
            vectors = [self._probe(text) for text in _UNRELATED]
        self._width = len(vectors[0])
        if self._width > MAX_WIDTH:
            raise SetupError(f"{self._model!r} has {self._width} dimensions. Choose a model with at most {MAX_WIDTH}.")
        typical = statistics.median(cosine(a, b) for a, b in combinations(vectors, 2))
        self.baseline = min(max(typical, 0.0), _MAX_BASELINE)
        # Some servers answer to any name, so the width is part of ours.
        self.name = f"{self._model}:{self._width}"

    def download(self) -> None:
        """There is nothing to fetch."""

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        return [vector for batch in batches for vector in self._fitted(batch, TIMEOUT_S, RETRIES)]

    def embed_at_once(self, texts: Sequence[str]) -> list[Vector]:
        """For a caller who is waiting: no retries, and a short time-out."""
        return self._fitted(texts, QUERY_TIMEOUT_S, retries=0)

    def _fitted(self, texts: Sequence[str], timeout_s: float, retries: int) -> list[Vector]:
        """The endpoint's limits are not known, so what it refuses is sent again in smaller pieces."""
        texts = [text[:_MAX_CHARACTERS] for text in texts]
        try:
            vectors = self._request(texts, timeout_s, retries)
        except _Refused:
            self._probe(_UNRELATED[0], timeout_s)
            if len(texts) > 1:
                pieces = [texts[: len(texts) // 2], texts[len(texts) // 2 :]]
            elif len(texts[0]) > _MIN_CHARACTERS:
                pieces = [[texts[0][: len(texts[0]) // 2]]]
            else:
                raise
            return [vector for piece in pieces for vector in self._fitted(piece, timeout_s, retries)]
        if len(vectors[0]) != self._width:
            raise self._outage(f"now gives {len(vectors[0])} dimensions, not {self._width}")
        return vectors

    def _probe(self, text: str, timeout_s: float = TIMEOUT_S) -> Vector:
        """If a harmless text is refused too, the fault is the endpoint's."""
        try:
            return self._request([text], timeout_s, retries=0)[0]
        except _Refused as error:
            raise UnavailableError(str(error)) from error

    def _request(self, texts: Sequence[str], timeout_s: float, retries: int) -> list[Vector]:
        try:
            vectors = list(map(_unit, self._endpoint.embed(self._model, texts, timeout_s=timeout_s, retries=retries)))
        except RequestError as error:
            # What the endpoint said is left out, since it may quote the text.
            outage = self._outage(error.what)
            raise (_Refused(str(outage)) if error.status in _REFUSALS else outage) from None
        except ValueError:
            vectors = []
        if len(vectors) != len(texts) or len({len(vector) for vector in vectors}) != 1:
            raise _Refused(str(self._outage("did not answer with one usable vector for each text")))
        return vectors

    def _outage(self, what: str) -> UnavailableError:
        return UnavailableError(
            f"The embeddings endpoint at {self._host} {what}. "
            f"If this lasts, check {MODEL_VARIABLE}, {URL_VARIABLE} and {KEY_VARIABLE}."
        )


def _unit(vector: Vector) -> Vector:
    """Length 1, which 16-bit floats can hold whatever the model's scale."""
    length = math.hypot(*vector)
    if not 0 < length < math.inf:
        raise ValueError("zero or not finite")
    return [value / length for value in vector]
