"""EvaluateLive: runs the ordinary metrics on a call so far, and reports what is certain."""
