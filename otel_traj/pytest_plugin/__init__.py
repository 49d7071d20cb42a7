"""The pytest plugin, which replays or records the tests that are marked `otel_traj_replay`.

Every test suite in the environment loads this file, so it only declares the option, the marker and the fixture. The
work is in `hooks.py`, which is imported for the first marked test.

PYTEST_DONT_REWRITE: pytest would otherwise warn if this module was imported before it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from otel_traj.replay.effects import ToolEffects

MARKER = "otel_traj_replay"
RECORD_FLAG = "--otel-traj-record"
_HOOKS = "otel_traj_hooks"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("otel-traj").addoption(
        RECORD_FLAG,
        action="store_true",
        help=f"Run the tests marked {MARKER} with the real model and tools, and write the file of each that passes.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(file=None, **options): answer model calls from a recorded run. The options are otel_traj.replay's.",
    )


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Begins a marked test's replay: after pytest has decided on skipping, and before a fixture can make a client."""
    __tracebackhide__ = True
    if marker := item.get_closest_marker(MARKER):
        from otel_traj.pytest_plugin.hooks import Hooks

        plugins = item.config.pluginmanager
        if not (hooks := plugins.get_plugin(_HOOKS)):
            plugins.register(hooks := Hooks(), _HOOKS)
        hooks.begin(item, marker)


@pytest.fixture
def tool_effects(request: pytest.FixtureRequest) -> ToolEffects:
    """Assertions on the tool calls of a test that is marked otel_traj_replay."""
    hooks = request.config.pluginmanager.get_plugin(_HOOKS)
    if not (hooks and hooks.effects):
        pytest.fail(f"tool_effects needs @pytest.mark.{MARKER} on the test.", pytrace=False)
    effects: ToolEffects = hooks.effects
    return effects
