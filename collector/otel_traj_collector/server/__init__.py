"""The running service: its ports, application, processes and shutdown."""
