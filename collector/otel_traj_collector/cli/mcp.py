"""`otel-traj mcp`: the MCP server on standard input and output."""

import click

from otel_traj_collector.cli.options import attribute_option, url_option


@click.command()
@url_option
@click.option("--agent", "--agent-id", "agent_id", metavar="ID", help="Only this agent's runs.")
@click.option("--user", "--user-id", "user_id", metavar="ID", help="Only this user's runs.")
@attribute_option
@click.option("--all", "all_runs", is_flag=True, help="Every agent's runs, as without --agent and --user.")
@click.option("--all-users", is_flag=True, help="Quote every user's runs. Otherwise a user's runs need their --user.")
@click.option(
    "--max-tokens",
    type=click.IntRange(200, 100_000),
    default=1000,
    show_default=True,
    metavar="N",
    help="The most that one search returns.",
)
def mcp(
    url: str | None,
    agent_id: str | None,
    user_id: str | None,
    attributes: dict[str, list[str]] | None,
    all_runs: bool,
    all_users: bool,
    max_tokens: int,
) -> None:
    """Let an MCP client search past runs, on stdio.

    The tools are search_trajectories, get_trajectory, list_failure_modes and get_playbook. The model cannot change
    their scope.
    """
    import asyncio

    import msgspec

    from otel_traj.client import Client
    from otel_traj.document import Trajectory
    from otel_traj.recall import tool_schema
    from otel_traj_collector.mcp.tools import FAILURES_SAMPLE, Tools, require_sdk

    scope = tool_schema.scope_filters(agent_id, user_id, all_runs)
    require_sdk()
    from otel_traj_collector.mcp.server import serve_stdio

    audience = tool_schema.audience(user_id=user_id, all_users=all_users)
    # Finding failure modes may take longer than a search is allowed to.
    with Client(url, timeout_s=tool_schema.TIMEOUT_S) as client, Client(url) as patient:
        tools = Tools(
            scope,
            audience,
            search=lambda asked: tool_schema.text_of(
                client.recall(
                    **asked._asdict(), max_tokens=max_tokens, all_users=all_users, attributes=attributes, **scope
                )
            ),
            fetch=lambda trajectory_id: msgspec.convert(client.get(trajectory_id), Trajectory),
            failures=lambda: patient.failures(
                sample=FAILURES_SAMPLE, for_user=audience, attributes=attributes, **scope
            ),
            playbook=lambda asked: client.playbook_text(
                asked["agent_id"], conversation_id=asked.get("conversation_id"), project=asked.get("project")
            ),
            attributes=[(name, value) for name, values in (attributes or {}).items() for value in values],
        )
        asyncio.run(serve_stdio(tools))
