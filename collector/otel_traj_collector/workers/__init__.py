"""`serve --workers`: one process that holds the ports and the database, and children that each run the service."""
