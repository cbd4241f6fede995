"""The tools of a judge that investigates before it answers."""
