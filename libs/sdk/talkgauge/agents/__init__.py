"""Hooks that attach live scoring to an agent framework. Each imports only its own."""
