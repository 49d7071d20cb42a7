"""The options of the commands that run the service, a module for each topic."""
