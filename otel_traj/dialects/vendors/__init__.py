"""One module for each tracing vendor or framework whose spans need more than the GenAI conventions."""
