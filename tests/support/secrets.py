"""Made-up secrets. Each is put together here, so that no scanner finds one in the source."""

import base64
import random
import string


def noise(length, alphabet=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(f"{length}{seed}").choices(alphabet, k=length))


def planted(seed):
    return "gh" + "p_" + noise(36, seed=f"planted{seed}")


_PEM = "PRIVATE " + "KEY-----"
_UPPER = string.ascii_uppercase + "234567"

# The kind, the text before, the secret and the text after.
SHAPES = [
    ("openai_key", "", "sk-" + "proj-" + noise(60) + "_" + noise(40), ""),
    ("api_key", "", "sk-" + noise(48), ""),
    ("anthropic_key", "", "sk-" + "ant-api03-" + noise(93) + "AA", ""),
    ("letta_key", "", "sk-" + "let-" + noise(98) + "==", ""),
    ("aws_key", "", "AK" + "IA" + noise(16, _UPPER), ""),
    ("github_token", "", "gh" + "p_" + noise(36), ""),
    ("github_token", "", "github" + "_pat_" + noise(22) + "_" + noise(59), ""),
    ("gitlab_token", "", "gl" + "pat-" + noise(20), ""),
    ("google_key", "", "AI" + "za" + noise(35), ""),
    ("google_key", "", "ya" + "29." + noise(80), ""),
    ("slack_token", "", "xo" + "xb-1234567890-1234567890123-" + noise(24), ""),
    ("slack_token", "https://hooks.sl" + "ack.com/services/T0123ABCD/B0123ABCD/", noise(24), ""),
    ("stripe_key", "", "sk_" + "live_" + noise(24), ""),
    ("huggingface_token", "", "hf" + "_" + noise(34), ""),
    ("npm_token", "", "npm" + "_" + noise(36), ""),
    ("pypi_token", "", "pypi" + "-AgEIcHlwaS5vcmc" + noise(70), ""),
    ("otel_traj_key", "", "otraj" + "_" + noise(43), ""),
    ("jwt", "", "ey" + f"J{noise(17)}.ey" + f"J{noise(40)}.{noise(43)}", ""),
    ("private_key", "", f"-----BEGIN RSA {_PEM}\n{noise(30)}/{noise(33)}\n{noise(9)}=\n-----END RSA {_PEM}", ""),
    ("private_key", "", f"-----BEGIN {_PEM}\n{noise(64)}\n{noise(31)}", "[cut from 1700 characters]"),
    ("bearer_token", "Authorization: Bearer ", noise(20) + "/" + noise(12), ""),
    ("basic_auth", "Authorization: Basic ", base64.b64encode(b"ann:" + noise(12).encode()).decode(), ""),
    ("password", "postgresql://ann:", noise(5) + "@" + noise(7), "@db.internal/shop"),
    ("secret", "DB_PASSWORD=", "sword" + "fish", ""),
    ("secret", "aws_secret_access_key = ", noise(20) + "/7" + noise(18), ""),
    ("secret", "connect(password='", "sword" + "fish", "')"),
    ("secret", 'the reply was {"client_secret": "', noise(18), '", "ok"'),
    ("secret", "https://shop.internal/?api_key=", "7" + noise(23), "&page=2"),
]
