"""The models that embed and judge."""

import click

from otel_traj_collector.cli.service_options.kinds import option


def model_options() -> list[click.Parameter]:
    """Keys are variables only, since other users of the machine can read a command line."""
    return [
        option("embedding-model", "NAME", None, "Embed with this model at an endpoint instead of the local one."),
        option("embedding-base-url", "URL", None, "Its endpoint. The key is OTEL_TRAJ_EMBEDDING_API_KEY."),
        option("judge-model", "NAME", None, "Send finished runs to this LLM for a score, a summary and lessons."),
        option("judge-base-url", "URL", None, "Its OpenAI-compatible endpoint. The key is OTEL_TRAJ_JUDGE_API_KEY."),
        option("judge-rubric", "TEXT", None, "What the judge scores by, instead of whether the task was done."),
        option("judge-rubric-file", "FILE", None, "The same, from a file."),
        option("judge-concurrency", "N", 4, "How many calls to the judge run at once, over all workers."),
        option("judge-sample-rate", "SHARE", 1, "The share of runs that is judged, from 0 to 1."),
        option("judge-daily-tokens", "N", None, "No call starts once all workers have used this many in a UTC day."),
        option("judge-max-input-tokens", "N", 24_000, "Longer runs are cut to fit."),
        option("judge-timeout", "DURATION", "2m", "How long the judge may take to answer."),
    ]
