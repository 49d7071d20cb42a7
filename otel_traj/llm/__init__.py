"""The one client for models that we call ourselves, at any endpoint that speaks OpenAI's API."""
