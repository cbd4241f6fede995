"""Reads what users bring: conversations, suites and knowledge files."""
