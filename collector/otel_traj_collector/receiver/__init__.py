"""The OTLP receiver: it decodes, hands on and replies."""
