"""What every worker is built from."""
