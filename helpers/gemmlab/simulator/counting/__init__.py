"""Counts what a launch does: instructions, sectors and wavefronts."""
