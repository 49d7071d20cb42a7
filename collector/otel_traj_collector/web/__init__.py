"""The web pages: templates rendered on the server, over the same functions as REST."""
