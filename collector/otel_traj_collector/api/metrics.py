"""Metrics for Prometheus."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from otel_traj_collector.monitoring.monitor import MEDIA_TYPE

router = APIRouter(tags=["health"])


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Counts over all organisations, for Prometheus. This answers also while the database does not."""
    # Not on the routes' threads, which may all be waiting for a stalled database.
    return Response(await asyncio.to_thread(request.app.state.monitor.text), media_type=MEDIA_TYPE)
