"""What is found in a text, and what is left alone."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_traj.errors import SetupError
from otel_traj.redaction import Redactor, pseudonym
from otel_traj.redaction.rules import RULES
from support.secrets import SHAPES, noise, planted

DEFAULT, ALL = Redactor(), Redactor.parse("all")
CARD = "4111" + "1111" * 3
PERSONAL = [
    ("email", "", "ann.o'neil+shop@mail.example.co.uk", "."),
    ("email", "<", "jürgen@example.de", ">"),
    ("phone", "", "+44 20 7946 0958", "."),
    ("phone", "", "+14155550123", ""),
    ("phone", "", "(415) 555-0123", ""),
    ("card", "", CARD, "."),
    ("card", "", "4111 1111 1111 1111", " 12/29"),
    ("card", "", "3782-822463-10005", ""),
]
ENCODINGS = [
    lambda text: text,
    lambda text: json.dumps({"out": [text]}, ensure_ascii=False),
    lambda text: json.dumps(
        json.dumps({"a": json.dumps([text], ensure_ascii=False)}, ensure_ascii=False), ensure_ascii=False
    ),
    lambda text: "It said " + json.dumps({"out": text}, ensure_ascii=False),
]


@pytest.mark.parametrize(
    ("kind", "before", "secret", "after"), SHAPES + PERSONAL, ids=[s[0] for s in SHAPES + PERSONAL]
)
def test_a_shape_is_replaced_however_it_is_encoded(kind, before, secret, after):
    redactor = ALL if kind in RULES else DEFAULT
    text, expected = (f"é\n{before}{middle}{after}\n(next)" for middle in (secret, f"[REDACTED:{kind}]"))
    for encode in ENCODINGS:
        assert redactor.text(encode(text)) == encode(expected)
        assert redactor.text(encode(expected)) == encode(expected)
        assert redactor.data({"x": encode(text)}) == {"x": encode(expected)}
    slashed = json.dumps([text]).replace("/", "\\/")
    assert json.loads(redactor.text(slashed)) == [expected]
    assert f"[REDACTED:{kind}]" in redactor.text(slashed[:-1])
    spelt_out = '["' + "".join(f"\\u{ord(letter):04x}" for letter in text) + '"]'
    assert json.loads(redactor.data({"x": spelt_out})["x"]) == [expected]


def test_a_long_text_loses_the_same_as_its_parts():
    """Each secret lies far from the others, and starts near the end of a block."""
    header, key = noise(20_000), "-----%s PRIVATE " + "KEY-----"
    long = [f"ey{'J'}{header}.eyJ{noise(20)}.{noise(20)}", f"{key % 'BEGIN'}\n{header}\n{key % 'END'}"]
    texts = ["".join(shape[1:]) for shape in SHAPES + PERSONAL]
    expected = [*map(ALL.text, texts), "[REDACTED:jwt]", "[REDACTED:private_key]"]
    for n, (text, redacted) in enumerate(zip(texts + long, expected, strict=True)):
        before, after = "é" * (4 * 4096 - n % 30 - 1) + "\n", "\n(next)" + "é" * 4096
        assert ALL.text(before + text + after) == before + redacted + after


def test_without_re2_the_same_is_found():
    text = "\n(next) ".join("".join(shape[1:]) for shape in SHAPES + PERSONAL)
    assert Redactor(ALL.kinds, with_re2=False).text(text) == ALL.text(text) != text


def test_personal_data_stays_unless_asked_for():
    text = " ".join(shape[2] for shape in PERSONAL)
    assert DEFAULT.text(text) is text


@pytest.mark.parametrize(
    "text",
    [
        "pip install sk-learn; see task-management-system-for-teams and risk-assessment-2024-final-version",
        "client = OpenAI(api_key=api_key, password=args.password, access_token=get_token(user2))",
        'api_key = os.environ["OPENAI_API_KEY"]\npassword: Optional[str] = None\npassword: SecretStr',
        "export OPENAI_API_KEY=your-api-key-here API_KEY=$API_KEY PASSWORD=${PASSWORD} SECRET_KEY=settings.SECRET_KEY",
        'url = "?password=" + value + "&a"; if password == "something": api_key="sk-..."; api_key="EMPTY"',
        "Forgot your password: contact support. The bearer responsibilities are Basic understanding.",
        "Authorization: Bearer YOUR_ACCESS_TOKEN_HERE, Bearer {token}, ghp_" + "x" * 36,
        "postgresql://user:password@localhost:5432/db http://localhost:8000/@ann npm i react@18.2.0 logo@2x.png",
        '{"password": {"type": "string"}, "api_key": "The key of the account.", "next_page_token": "a81bc77f02"}',
        '{"password": "Password", "private_key": "~/.ssh/id_rsa", "max_tokens": 100000, "api_key": null}',
        "-----BEGIN PRIVATE " + "KEY----- starts the file",
        "On 2026-01-31 12:30:45 +0100, 192.168.100.1000 sent 1790000000000000000, +37.7749295 and 0.4111111111111111",
        "4111111111111112",
        "uses: docker://alpine:3.19@sha256:c5b1261d6d3e43071626931fc004f70149baeba2c8ec672bd4f27761f8e1ad6b",
        '{"password": "incorrect", "reset_password": "Enabled", "api_key": "revoked", "access_token": "expired"}',
    ],
)
def test_ordinary_text_and_code_stay_exact(text):
    assert ALL.text(text) is text


def test_json_keeps_its_spelling_and_its_keys_apart():
    text = f'{{ "card":{CARD}, "n": 1.50,\n "Password" : "a\\"b{noise(6)}", "a@b.io": 1, "c@d.io": "\\u00e9"}}'
    assert ALL.text(text) == (
        '{ "card":"[REDACTED:card]", "n": 1.50,\n "Password" : "[REDACTED:secret]", '
        f'"{pseudonym("a@b.io")}": 1, "{pseudonym("c@d.io")}": "\\u00e9"}}'
    )


PIECES = [*("".join(shape[1:]) for shape in SHAPES + PERSONAL), *'"\\\n :=@/-[]', "password", "[REDACTED:jwt]", "ED"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=6).map("".join)
VALUES = st.recursive(
    TEXTS | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=5
)


@given(VALUES, st.sampled_from([ALL, Redactor.parse("all", r'[A-Z]{2}|"\S+')]))
def test_json_stays_valid_and_a_second_pass_changes_nothing(value, redactor):
    once = redactor.text(json.dumps([value]))
    assert json.loads(once) == redactor.data({"attributes": [value]})["attributes"]
    assert redactor.text(once) == once


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        "eyJ-",
        "sk-",
        "\\",
        "a.",
        "1 ",
        "password=",
        'password="',
        "://a:",
        "Bearer ",
        "-----BEGIN PRIVATE " + "KEY-----",
        "[",
    ],
)
def test_hostile_text_is_got_through(unit):
    """Quadratic work on this much would outlast the suite's time limit."""
    shapes = " ".join("".join(shape[1:]) for shape in SHAPES + PERSONAL)
    assert planted(1) not in ALL.text(f"{unit * (100_000 // len(unit))} {shapes} {planted(1)}")


def test_own_patterns_come_from_a_file_and_can_name_a_part(tmp_path):
    (tmp_path / "patterns").write_text("# Staff\nEMP-\\d+\n\npin (?P<secret>\\d{4})\n")
    redactor = Redactor.parse("", "(a+)+b", str(tmp_path / "patterns"))
    assert redactor.text("é EMP-12, pin 1234 " + "a" * 99) == "é [REDACTED:custom], pin [REDACTED:custom] " + "a" * 99


def test_patterns_files_from_windows_work_also_when_joined(tmp_path):
    (tmp_path / "patterns").write_bytes("EMP-\\d+\r\n".encode("utf-8-sig") + "Mü\\w+\r\n".encode("utf-8-sig"))
    assert Redactor.parse("", None, str(tmp_path / "patterns")).patterns == (r"EMP-\d+", r"Mü\w+")


@pytest.mark.parametrize(
    "content",
    ["pin".encode("utf-16"), "pin".encode("utf-16-le"), b"EMP\n" + "pin".encode("utf-16-le"), "Mü".encode("cp1252")],
)
def test_a_patterns_file_in_another_encoding_is_refused(tmp_path, content):
    (tmp_path / "patterns").write_bytes(content)
    with pytest.raises(SetupError, match="Save the patterns as UTF-8"):
        Redactor.parse("", None, str(tmp_path / "patterns"))


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        (("emails",), "takes any of secrets, email"),
        (("off,email",), "takes any of"),
        (("", "(unclosed"), "--redact-pattern.* no RE2 pattern"),
        (("", "a*"), "matches empty text"),
        (("", None, "no-such-file"), "Cannot read no-such-file"),
    ],
)
def test_a_bad_setting_is_refused(settings, says):
    with pytest.raises(SetupError, match=says):
        Redactor.parse(*settings)
