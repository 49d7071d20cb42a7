"""The spellings of settings, in the library and as the service's options."""

import click
import pytest

from otel_traj import SetupError, settings
from otel_traj.judge.settings import JudgeSettings
from otel_traj_collector.cli import letta
from otel_traj_collector.settings import options
from support.cli_in_process import error_line, otel_traj

DURATIONS = {
    "300": 300,
    "1.5s": 1.5,
    ".5": 0.5,
    "250ms": 0.25,
    "5m": 300,
    "5 min": 300,
    "24h": 86_400,
    "1d": 86_400,
    "1w": 604_800,
}


def service_settings(*arguments):
    context = click.Command("serve", params=options.SERVE).make_context("serve", list(arguments))
    return options.service_settings(context.params)


@pytest.mark.parametrize(("text", "seconds"), DURATIONS.items())
def test_every_duration_takes_every_unit(text, seconds):
    judge = ["--judge-model", "m", "--judge-base-url", "http://127.0.0.1:1", "--judge-timeout", text]
    read = service_settings("--drain-timeout", text, "--prune-interval", text, *judge)
    assert [read.drain_s, read.retention.interval_s, read.judge.timeout_s] == [seconds] * 3
    assert letta.watch.make_context("watch", ["--idle", text]).params["idle_s"] == seconds
    backfill = letta.backfill.make_context("backfill", ["--base-url", "http://127.0.0.1:1", "--interval", text])
    assert backfill.params["interval"] == seconds


@pytest.mark.parametrize("text", ["", "0", "-1", "nan", "inf", "5 minutes", "5M", "9" * 400])
def test_what_is_no_duration(text):
    with pytest.raises(SetupError, match="--x must be a duration"):
        settings.duration_s(text, "--x")


@pytest.mark.parametrize("text", ["30", "0d", "6m", "6M", "6ms", "36501d"])
def test_an_age_that_may_delete_too_much_is_refused(text):
    with pytest.raises(SetupError):
        settings.age_s(text, "--x")


@pytest.mark.parametrize(
    ("text", "is_on"), [("1", True), (" Yes ", True), ("ON", True), ("false", False), ("0", False), ("off", False)]
)
def test_switches_mean_the_same_to_the_library_and_the_service(monkeypatch, text, is_on):
    monkeypatch.setenv("OTEL_TRAJ_ALLOW_NO_KEYS", text)
    assert settings.switch("OTEL_TRAJ_ALLOW_NO_KEYS") is service_settings().access.allow_no_keys is is_on


def test_an_empty_option_switches_off_what_the_environment_names(monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_JUDGE_MODEL", "m")
    monkeypatch.setenv("OTEL_TRAJ_DATA_DIR", "elsewhere")
    read = service_settings("--judge-model", "", "--data-dir", "")
    assert (read.judge, read.data_dir) == (JudgeSettings(), None)


@pytest.mark.parametrize(
    ("option", "text"), [("port", "70000"), ("workers", "two"), ("log-level", "loud"), ("idle-timeout", "soon")]
)
def test_a_bad_setting_is_one_line_with_both_its_names(option, text):
    variable = settings.variable_of(option)
    for line in (error_line("serve", f"--{option}", text), error_line("serve", env={variable: text})):
        assert all(part in line for part in (f"--{option}", variable, text))


@pytest.mark.parametrize(
    "arguments", [("serve", "--prot", "1"), ("list", "--min-score", "7"), ("list", "--since", "5")]
)
def test_a_wrong_command_line_exits_with_2(arguments):
    assert "Usage:" in otel_traj(*arguments, exit_code=2).stderr
