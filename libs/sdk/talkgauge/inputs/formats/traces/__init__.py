"""Reads a conversation from its spans. Each vocabulary has a module that makes an Account."""
