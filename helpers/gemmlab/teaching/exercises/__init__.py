"""Exercises: CUDA that the reader writes and the simulator judges."""

from gemmlab.teaching.exercises.workbook import exercise

__all__ = ["exercise"]
