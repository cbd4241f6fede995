"""Results as callers see them: one by one, added up, and judged by gates."""
