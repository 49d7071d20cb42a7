"""The service's settings and the options that set them. Nothing here needs the [server] extra."""
