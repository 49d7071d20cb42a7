"""Who serves a model, as far as the host's name says. Nothing is ever resolved."""

import ipaddress
import re
from functools import lru_cache

# By the GenAI conventions' name where they have one, else by that of genai-prices. The first match counts.
_PROVIDERS = {
    "anthropic": r"anthropic\.com|claude\.googleapis\.com",
    "arcee": r"arcee\.ai",
    "avian": r"avian\.io",
    # Anybody can rent other hosts under Amazon's and Azure's domains.
    "aws.bedrock": r"bedrock[\w-]*\.[\w.-]+\.(?:amazonaws\.com|api\.aws)",
    "azure.ai.inference": r"(?:services|inference|models)\.ai\.azure\.com",
    "azure.ai.openai": r"(?:openai|cognitiveservices)\.azure\.com|cognitive\.microsoft\.com",
    "baseten": r"inference\.baseten\.co",
    "cerebras": r"cerebras\.ai",
    "cloudflare": r"api\.cloudflare\.com",
    "cohere": r"cohere\.(?:ai|com)",
    "cursor": r"cursor\.com",
    "databricks": r"databricks\.com|azuredatabricks\.net",
    "deepseek": r"deepseek\.com",
    "doubleword": r"doubleword\.ai",
    "fireworks": r"fireworks\.ai",
    "gcp.vertex_ai": r"[\w-]*aiplatform\.(?:[\w.]+\.)?googleapis\.com",
    "gcp.gen_ai": r"googleapis\.com",
    "github-copilot": r"githubcopilot\.com",
    "groq": r"groq\.com",
    "meta": r"meta\.ai",
    "minimax": r"minimaxi?\.(?:com|io)",
    "mistral_ai": r"mistral\.ai",
    "moonshotai": r"moonshot\.(?:ai|cn)",
    "novita": r"novita\.ai",
    "openai": r"openai\.com",
    "openrouter": r"openrouter\.ai",
    "ovhcloud": r"ai\.cloud\.ovh\.net",
    "perplexity": r"perplexity\.ai",
    "quicksilverpro": r"quicksilverpro\.io",
    "together": r"together\.(?:xyz|ai)",
    "x_ai": r"x\.ai",
    "zai": r"z\.ai",
    "zhipuai": r"bigmodel\.cn",
}
_PRIVATE_NAME = re.compile(r"^[^.]+$|\.(?:localhost|local|localdomain|internal|lan|home\.arpa|svc|ts\.net)$")
_MAX_HOST_LENGTH = 253


@lru_cache(maxsize=256)
def provider_at(host: str) -> str | None:
    host = host[-_MAX_HOST_LENGTH:].lower().rstrip(".")
    return next((name for name, domain in _PROVIDERS.items() if re.search(rf"(?:^|\.)(?:{domain})$", host)), None)


@lru_cache(maxsize=256)
def is_private(host: str) -> bool:
    """This machine, or one on its network."""
    try:
        return not ipaddress.ip_address(host.strip("[]")).is_global
    except ValueError:
        return _PRIVATE_NAME.search(host.lower().rstrip(".")) is not None
