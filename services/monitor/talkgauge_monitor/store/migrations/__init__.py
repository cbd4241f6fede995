"""Alembic migrations, which the monitor applies as it starts."""
