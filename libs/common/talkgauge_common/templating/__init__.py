"""Paths into JSON, and `{{variables}}`."""
