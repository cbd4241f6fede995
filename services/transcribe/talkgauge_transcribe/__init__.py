"""Turns recordings into timed messages, for the metrics that need words or speakers."""
