"""Sends a prompt to a model: providers, pacing, retries and cost."""
