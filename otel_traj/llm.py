"""The `openai` client for a model's endpoint. What the OPENAI_* variables hold goes only to the host that they name."""

import os
from typing import TYPE_CHECKING, Any

from otel_traj import jsontext
from otel_traj.providers.values import mapping, objects

if TYPE_CHECKING:
    from openai import OpenAI

# A 429 with one of these as its code or type lasts until somebody pays.
_SPENT_QUOTA = ("insufficient_quota", "billing_hard_limit_reached", "exceeded_current_quota_error")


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
    http = openai.DefaultHttpxClient(event_hooks={"response": [_classify]})
    return openai.OpenAI(base_url=url_for(own_url), api_key=key, default_headers=headers, http_client=http, **options)


def error_in(body: bytes) -> Any:
    """The error that a reply reports, at its top or in a choice, whatever its status."""
    if b'"error"' not in body:
        return None
    reply = mapping(jsontext.parsed(body.decode(errors="replace")))
    choices = objects(reply.get("choices"))
    error = next((part["error"] for part in (reply, *choices) if part.get("error")), None)
    if error is None and any(choice.get("finish_reason") == "error" for choice in choices):
        return "The model failed while it was answering"
    return error


def is_spent_quota(error: Any) -> bool:
    return any(mapping(error).get(key) in _SPENT_QUOTA for key in ("code", "type"))


def _classify(response: Any) -> None:
    """The SDK decides on a retry from the status and headers alone, so what the body says is put there."""
    if not (error := error_in(response.read())):
        return
    if response.is_success:
        # A gateway such as OpenRouter has sent its 200 before the model fails.
        code = str(mapping(error).get("code"))
        is_status = len(code) == 3 and code.isdecimal() and code[0] in "45"
        response.status_code = int(code) if is_status else 502
    if is_spent_quota(error):
        response.headers["x-should-retry"] = "false"
