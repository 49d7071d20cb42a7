"""Stored trajectories: their rows, filters and lists, and the ledger of their ids."""
