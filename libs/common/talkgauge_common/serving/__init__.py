"""Starts a service, admits its requests and calls its peers."""
