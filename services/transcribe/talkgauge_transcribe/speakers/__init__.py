"""Tells two voices apart, and says which is the agent."""
