"""The function that a Letta server stores and runs. Only its own text gets there, so it imports inside its body."""


def search_trajectories(query: str, min_score: float = 0, limit: int = 3) -> str:
    """Letta passes the agent's id and secrets as environment variables, which the model cannot set."""
    import http.client
    import json
    import os
    import urllib.error
    import urllib.parse
    import urllib.request

    advice = "Go on without past runs."
    url = os.environ.get("OTEL_TRAJ_URL")
    agent_id = os.environ.get("LETTA_AGENT_ID")
    all_agents = os.environ.get("OTEL_TRAJ_SCOPE") == "all"
    if not url or not (agent_id or all_agents):
        return f"This tool is not set up: a developer must run `otel-traj letta attach-tool`. {advice}"

    # In strict mode a model must send every argument, so null and 0 stand for "left out".
    body = {"query": query, "limit": min(limit or 3, 3) if isinstance(limit, int | None) else limit}
    if min_score:
        body["min_score"] = min_score
    if not all_agents:
        body["agent_id"] = agent_id
    if for_user := os.environ.get("OTEL_TRAJ_FOR_USER"):
        body["for_user"] = for_user
    # It goes even when false: a service that cannot keep users apart then refuses, and quotes nobody.
    body["all_users"] = not for_user and os.environ.get("OTEL_TRAJ_ALL_USERS") == "true"
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/trajectories/recall", json.dumps(body).encode(), headers)
    if key := os.environ.get("OTEL_TRAJ_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    # A proxy from the environment cannot reach this host's loopback.
    is_local = urllib.parse.urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local else None))
    try:
        with opener.open(request, timeout=15) as response:
            return str(json.load(response)["text"])
    except urllib.error.HTTPError as error:
        with error:
            if error.code == 422:
                return f"Bad arguments: {error.read(500).decode(errors='replace')}"
        reason = "it refused the key" if error.code in (401, 403) else f"it answered HTTP {error.code}"
    except (OSError, http.client.HTTPException):
        reason = "it did not answer"
    except (ValueError, KeyError, TypeError):
        reason = "its answer could not be read"
    return f"The search service is not available: {reason}. {advice}"
