"""What was said and done in a conversation, the same for every family."""
