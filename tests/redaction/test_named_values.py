"""Credentials that only their name gives away, and the ordinary content that has such names."""

import json
import string

import pytest

from otel_traj.redaction import Redactor
from support.secrets import SHAPES, noise

REDACTOR, MARK = Redactor(), "[REDACTED:secret]"
HEX = noise(40, "0123456789abcdef")
KEYS = [HEX, noise(24), noise(32, string.ascii_lowercase + string.digits), noise(21) + "/+" + noise(20) + "="]
NAMES = "GITHUB_TOKEN TOKEN SUPABASE_KEY BACKEND_TOKEN NEXTAUTH_SECRET OKTA_SECRET DD_API_KEY DB_PASSWORD AZURE_PAT"
FORMS = [
    "HOME=/home/ann\nNAME=VALUE\nLANG=C",
    "export NAME='VALUE'",
    'declare -x NAME="VALUE"',
    "docker run -e NAME=VALUE app",
    "environment:\n  NAME: VALUE\n",
    'NAME: "VALUE" # ours',
    '{"NAME": "VALUE"}',
    "environ({'NAME': 'VALUE'})",
    'os.environ["NAME"] = "VALUE"',
    '$env:NAME = "VALUE"',
    "ENV NAME VALUE",
    "set -gx NAME VALUE",
    "env:\n  - name: NAME\n    value: VALUE\n",
    '[{"name": "NAME", "value": "VALUE"}]',
]
ENCODINGS = [str, lambda text: json.dumps({"out": [text]}), lambda text: "It said " + json.dumps(json.dumps(text))]


def assert_removed(form, secret):
    for encode in ENCODINGS:
        text, expected = (encode(form.replace("VALUE", value)) for value in (secret, MARK))
        assert REDACTOR.text(text) == expected
        assert REDACTOR.data({"x": text}) == {"x": expected}
        assert REDACTOR.text(expected) is expected


@pytest.mark.parametrize("form", FORMS)
def test_a_variable_loses_its_value(form):
    for name in NAMES.split():
        for key in KEYS:
            assert_removed(form.replace("NAME", name), key)


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("github.com:\n    oauth_token: VALUE\n", HEX),
        ('{"token": "VALUE", "user": 7}', HEX),
        ('{"vaultToken": "VALUE"}', "s." + noise(24)),
        ("TELEGRAM_TOKEN=VALUE", "110201543:" + noise(35)),
        ("HEROKU_TOKEN=VALUE", "-".join(noise(n, "0123456789abcdef", at) for at, n in enumerate((8, 4, 4, 4, 12)))),
        ("https://ci.internal/hook?token=VALUE&ref=main", HEX),
        ("curl -H 'X-Vault-Token: VALUE' vault", noise(24)),
        ("AccountName=shop;AccountKey=VALUE;EndpointSuffix=core", noise(86) + "=="),
        ("deploy --token VALUE --yes", HEX),
        ("deploy --api-key 'VALUE'", HEX),
        ("aws configure set aws_secret_access_key VALUE", noise(40)),
        ("DB_PASS=VALUE", "sword" + "fish"),
        ("SESSION_SECRET=VALUE", "sword" + "fish"),
        ("  POSTGRES_PASSWORD: VALUE\n  POSTGRES_DB: shop", "sword" + "fish"),
        ("DB_PASSWORD=VALUE\nLANG=C", "p@s;w0(rd&" + "x"),
        ("SECRET_KEY=VALUE\n", "django-insecure-k(3" + noise(30) + ")z"),
    ],
)
def test_other_spellings(form, secret):
    assert_removed(form, secret)


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=4096 MAX_TOKENS=4096 MAX_TOKEN=100000000000000 TOKEN_LIMIT=128000 TOKENIZERS_PARALLELISM=false",
        f"next_page_token={HEX} pageToken={HEX}\npagetoken: {HEX}\nNEXT_TOKEN={HEX} --starting-token {HEX}",
        json.dumps(dict.fromkeys(["next_page_token", "NextContinuationToken", "ClientToken", "nextSyncToken"], HEX)),
        f"commit {HEX}\nGIT_COMMIT={HEX}\n{HEX} Rotate GITHUB_TOKEN {HEX}",
        f"GPG_KEY={HEX.upper()}\nCACHE_KEY={HEX}\nIDEMPOTENCY_KEY={HEX}\nSTRIPE_PUBLIC_KEY={HEX}\nkey: {HEX}",
        "TOKEN=$TOKEN GITHUB_TOKEN=${GITHUB_TOKEN} TOKEN=$(cat /run/token2) DB_PASSWORD=$PASS2 PASSWORD=$env:PASS",
        "GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}\nNPM_TOKEN=<your-token>\nX_TOKEN=your_token_here\nX_TOKEN=\nA=1",
        "SLACK_TOKEN=xxxxxxxxxxxxxxxxxxxx\nX_SECRET=REPLACE_WITH_YOUR_SECRET\nX_TOKEN=****************a1b2",
        "token = self.oauth2_token; token: OAuth2AccessToken = s3Client.sessionToken2; secret = base64Encoded",
        'token = sha256HexDigest(x); GITHUB_TOKEN = os.environ["GITHUB_TOKEN"]; if token == a1b2c3d4e5f6g7: pass',
        "    DB_PASSWORD: SecretStr\n    DB_PASSWORD: dbPassword\nDB_PASSWORD: needed for the database",
        "SECRET_KEY=token_hex(32)\nAPI_KEY=keys[0]\nrun(API_KEY=key2)\nPASSWORD=$1;shift",
        'eos_token="<|endoftext|>" PAD_TOKEN=[PAD] {"token": "internationalization", "logprob": -0.5}',
        f'{{"token": "0x{HEX}", "secret": "projects/shop/secrets/db"}}',
        "PWD=/home/ann/v2/a1/b2\nTLS_SECRET=ingress-cert-2\nSSH_KEY=/home/ann/.ssh/id_ed25519\nFIRST_PASS=shadow",
        "GOOGLE_APPLICATION_CREDENTIALS=shop-4f2a9c1b7d3e.json\nDB_SECRET=arn:aws:secretsmanager:us-east-1:12:a-1b",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef: db\n- name: API_KEY\n  value: ${API_KEY}",
        "Pass --token authentication-token, or set GITHUB_TOKEN appropriately.",
        '{"input_cost_per_token": 1.5000000000000002e-06, "first_token": 1.2345678901e-03}',
        "time_to_first_token=123.456789012ms token=0x7f8a1c2b3d40\ntoken = x1*y1+x2*y2+x3*y3",
        "ISSUE_KEY=PLATFORM-12345\nS3_KEY=data/2024/01/15/part-0001\nHASH_KEY=USER#12345678\nDAY_KEY=20240115T120000Z",
        "MODEL_KEY=gpt-4o-2024-08-06\nsecret: k8s-oauth2-proxy-v2\nexistingSecret: shop-db-7f9c8b6d5",
        '{"@octokit/auth-token": "^4.0.0", "registry-auth-token": "5.0.2-beta.1", "gtoken": "^7.0.0-beta.12"}',
        f"checksum/secret: {HEX}\narn:aws:secretsmanager:us-east-1:123456789012:secret:prod/db-a1B2c3",
        '{ name: "DB_PASSWORD", value: config.requireSecret("db") }, {Name: "API_KEY", Value: settings},',
        "[{'name': 'API_KEY', 'value': os.environ['X']}, {'name': 'DB_PASSWORD', 'value': None}]",
    ],
)
def test_ordinary_content_stays_exact(text):
    for encode in ENCODINGS:
        assert REDACTOR.text(encoded := encode(text)) == encoded


def test_nearly_every_random_key_is_taken_for_one():
    alphabets = ("0123456789abcdef", string.ascii_lowercase + string.digits, string.ascii_letters + string.digits)
    lines = [f"X_TOKEN={noise(32, alphabet, seed)}" for alphabet in alphabets for seed in range(300)]
    assert sum(REDACTOR.text(line) is line for line in lines) < len(lines) / 100


def test_without_re2_the_same_is_found():
    plain = Redactor(with_re2=False)
    for name in [*NAMES.split(), "RABBITMQ_DEFAULT_PASS", "MYSQL_PWD", "SUBSCRIPTION_KEY", "X_CREDENTIALS"]:
        for form in FORMS:
            text = "The key to it. " * 3 + form.replace("NAME", name)
            assert plain.text(text.replace("VALUE", HEX)) == text.replace("VALUE", MARK)
    for _, before, secret, after in SHAPES:
        assert secret not in plain.text(f"A token of thanks. {before}{secret}{after}")


@pytest.mark.parametrize("unit", ["token=", "-", "--token ", "PASSWORD=", "_KEY value:", "token\n", "PASSWORD=a1; "])
def test_hostile_text_is_got_through(unit):
    assert HEX not in REDACTOR.text(f"{unit * (100_000 // len(unit))} A_TOKEN={HEX} --token {HEX}")
