"""Takes finished spans out of the process."""
