"""The state of a launch, which instructions change and checks look at."""

from .machine import Machine

__all__ = ["Machine"]
