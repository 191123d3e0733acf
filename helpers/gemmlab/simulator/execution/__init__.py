"""Runs a launch: which threads go next, batch by batch, and whether their loops end."""
