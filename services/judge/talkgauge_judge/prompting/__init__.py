"""What a model is shown and asked, and how its answer is checked."""
