"""The `openai` client for a model's endpoint. What the OPENAI_* variables hold goes only to the host that they name."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openai import OpenAI


def url_for(own_url: str | None) -> str:
    return own_url or os.environ.get("OPENAI_BASE_URL", "").strip() or "https://api.openai.com/v1"


def key_for(own_url: str | None, own_key: str | None) -> str | None:
    return own_key or (None if own_url else os.environ.get("OPENAI_API_KEY", "").strip() or None)


def openai_client(own_url: str | None, key: str | None, **options: Any) -> "OpenAI":
    import openai  # It takes a second, which only a remote model should cost.

    key = key or "none"  # The SDK wants one, also for a server that takes none.
    headers: dict[str, Any] = {}
    if own_url:
        # The SDK would send any host the account and the headers that the environment names.
        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        names = ["OpenAI-Organization", "OpenAI-Project", *custom]
        headers = {name: openai.Omit() for name in names if name.lower() not in ("", "authorization")}
        headers["Authorization"] = f"Bearer {key}"
    return openai.OpenAI(base_url=url_for(own_url), api_key=key, default_headers=headers, **options)
