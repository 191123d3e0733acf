"""Slide decks made from the lessons' markers and stored outputs. No notebook is run."""

from gemmlab.teaching.slides.deck import build

__all__ = ["build"]
