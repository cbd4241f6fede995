"""Scoring a call while it is happening."""
