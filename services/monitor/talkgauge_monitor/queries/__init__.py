"""Questions about many conversations, answered from the blocks of columns."""
