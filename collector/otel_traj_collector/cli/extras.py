"""Commands that need more than the base install say so in one line."""

from importlib.util import find_spec

from otel_traj.errors import SetupError

_SERVER_MODULES = (
    "fastapi",
    "huggingface_hub",
    "numpy",
    "onnxruntime",
    "openai",
    "platformdirs",
    "psutil",
    "psycopg",
    "tokenizers",
    "uvicorn",
    "zstandard",
)


def require_server() -> None:
    """Raise SetupError unless the [server] extra is installed. Nothing is imported."""
    for module in _SERVER_MODULES:
        if find_spec(module) is None:
            raise SetupError(
                f'This command needs the [server] extra ({module} is missing). Run: pip install "otel-traj[server]"'
            )
