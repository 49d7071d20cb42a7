"""The default embedder: MiniLM in 8 bits, on this machine's CPU."""

import hashlib
import logging
import math
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from otel_traj.errors import SetupError, UnavailableError
from otel_traj.jsontext import shorten
from otel_traj.store.search.vectors import Vector

logger = logging.getLogger(__name__)

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"
WEIGHTS = "onnx/model_quantized.onnx"
FOLDER_VARIABLE = "OTEL_TRAJ_EMBEDDING_MODEL_DIR"

_WEIGHTS_DIGEST = "afdb6f1a0e45b715"
_MAX_TOKENS = 256  # The length that the model is meant for.
_MAX_CHARACTERS = 4000
_FILES = f"{TOKENIZER} and {WEIGHTS} from {REPOSITORY}"

_MAX_THREADS = 4
# About a tenth of a contested core, so that a backlog still shrinks on a busy machine.
_NICENESS = 10


class Word(NamedTuple):
    """A word or a punctuation mark as the model reads it: in lower case and without accents."""

    text: str
    tokens: int


class LocalModel:
    def __init__(self) -> None:
        self.name = REPOSITORY
        self._folder = os.environ.get(FOLDER_VARIABLE)
        self._tokenizer: Any = None
        self._session: Any = None
        self._failed_loads = 0

    def load(self) -> None:
        # Both libraries read these when they are imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        tokenizer_path, weights_path = _in_folder(self._folder) if self._folder else _in_cache()

        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self._tokenizer = Tokenizer.from_file(str(tokenizer_path))
            self._session = onnxruntime.InferenceSession(str(weights_path), options, ["CPUExecutionProvider"])
        except Exception as error:
            self._failed_loads += 1
            raise UnavailableError(
                f"The embedding model in {tokenizer_path.parent} is damaged ({shorten(str(error), 120)}). "
                f"Put {_FILES} there."
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        with weights_path.open("rb") as weights:
            digest = hashlib.file_digest(weights, "sha256").hexdigest()[:16]
        # Other weights give other vectors, whatever their file is called.
        self.name = REPOSITORY if digest == _WEIGHTS_DIGEST else f"onnx:{digest}"

    def download(self) -> None:
        if self._folder:
            return
        from huggingface_hub import hf_hub_download

        logger.debug("Downloading the embedding model %s (23 MB).", REPOSITORY)
        try:
            for file in (TOKENIZER, WEIGHTS):
                hf_hub_download(REPOSITORY, file, force_download=self._failed_loads == 1)
        except Exception as error:
            raise UnavailableError(
                f"The embedding model could not be downloaded ({type(error).__name__}); this is retried. Allow access "
                f"to huggingface.co, or set {FOLDER_VARIABLE} to a folder with {_FILES}."
            ) from error

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        # One at a time: padded batches are slower, and an 8-bit model's output depends on its batch.
        return [self.vector(self.tokens(text)) for text in texts]

    def tokens(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text[:_MAX_CHARACTERS]).ids)

    def words(self, text: str) -> list[Word]:
        words: list[Word] = []
        for token in self._tokenizer.encode(text[:_MAX_CHARACTERS], add_special_tokens=False).tokens:
            if token.startswith("##") and words:
                words[-1] = Word(words[-1].text + token[2:], words[-1].tokens + 1)
            else:
                words.append(Word(token, 1))
        return words

    def vector(self, token_ids: tuple[int, ...]) -> Vector:
        import numpy as np

        ids = np.array([token_ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {wanted.name: inputs[wanted.name] for wanted in self._session.get_inputs()})
        mean = tokens[0][0].mean(axis=0)
        vector: list[float] = (mean / np.linalg.norm(mean)).tolist()
        return vector


class LowPriorityModel:
    """Works off a backlog with the cores that nothing else wants. Queries use the model itself, and do not wait.

    Only the model's own work is lowered: a slow thread that held a row's lock, or Python's, would hold up the others.
    """

    def __init__(self, model: LocalModel) -> None:
        self.name = model.name
        self._model = model
        self._threads = ThreadPoolExecutor(thread_count(), "otel-traj-embedding", _lower_priority)
        self.words = model.words

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        # The tokenizer holds Python's lock throughout, so it runs here, at the caller's priority.
        return list(self._threads.map(self._model.vector, [self._model.tokens(text) for text in texts]))


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        # A container that uses up its quota is paused whole, whatever the priority of its threads.
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.floor(int(quota) / int(period)) - 1)
    return max(1, min(cores, _MAX_THREADS))


def _in_folder(name: str) -> tuple[Path, Path]:
    folder = Path(name).expanduser()
    for weights in (folder / WEIGHTS, folder / Path(WEIGHTS).name):
        if weights.is_file() and (folder / TOKENIZER).is_file():
            return folder / TOKENIZER, weights
    raise SetupError(f"{FOLDER_VARIABLE} names {folder}, which lacks the embedding model. Put {_FILES} there.")


def _in_cache() -> tuple[Path, Path]:
    from huggingface_hub import try_to_load_from_cache

    tokenizer, weights = (try_to_load_from_cache(REPOSITORY, file) for file in (TOKENIZER, WEIGHTS))
    if isinstance(tokenizer, str) and isinstance(weights, str):
        return Path(tokenizer), Path(weights)
    raise UnavailableError(f"The embedding model is not in the cache. Set {FOLDER_VARIABLE} to a folder with {_FILES}.")


def _lower_priority() -> None:
    # Elsewhere a priority belongs to the whole process.
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(_NICENESS)
