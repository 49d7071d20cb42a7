"""Starts Letta's server on the port given. It runs in Letta's environment, not in ours."""

import asyncio
import sys

import letta.orm
import nltk
from letta.main import app
from letta.server.db import engine


async def create_tables():
    """The wheel has no migrations."""
    async with engine.begin() as connection:
        await connection.exec_driver_sql("CREATE EXTENSION vector")
        await connection.run_sync(letta.orm.Base.metadata.create_all)
        await connection.exec_driver_sql("CREATE SEQUENCE message_seq_id OWNED BY messages.sequence_id")
        await connection.exec_driver_sql("ALTER TABLE messages ALTER sequence_id SET DEFAULT nextval('message_seq_id')")
    await engine.dispose()


if __name__ == "__main__":
    nltk.download = lambda *_, **__: True  # Start-up would fetch a tokenizer from the internet.
    asyncio.run(create_tables())
    app(["server", "--host", "127.0.0.1", "--port", sys.argv[1]])
