"""Takes production calls in over HTTP, has the gateway score them, and keeps the results."""
