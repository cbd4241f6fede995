"""The database and the recordings. Functions that take a Connection run in its transaction."""
