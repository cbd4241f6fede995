"""The HTML report: one file, which works offline."""
