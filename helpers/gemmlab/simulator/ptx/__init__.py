"""Reads PTX, and works out what can be told from its text alone. Nothing here runs it."""
