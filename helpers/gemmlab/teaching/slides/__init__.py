"""Slide decks made from the lessons' markers and stored outputs. No notebook is run."""

from gemmlab.teaching.slides.deck import build
from gemmlab.teaching.slides.lessons import has_slides

__all__ = ["build", "has_slides"]
