"""Clients for the service's REST routes. docs/api.md explains them."""

from otel_traj.client.asynchronous import AsyncClient
from otel_traj.client.blocking import Client
from otel_traj.client.requests import Filters, SearchResults

__all__ = ["AsyncClient", "Client", "Filters", "SearchResults"]
