"""Runs the ordinary timing metrics on the latest part of a call in progress."""
