"""The HTTP routes and the pages."""
