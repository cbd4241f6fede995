"""Python metrics: the operator's own functions, run in child processes."""
