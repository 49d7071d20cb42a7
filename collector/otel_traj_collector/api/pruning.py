"""Retention and erasure."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1/trajectories", tags=["trajectories"])
