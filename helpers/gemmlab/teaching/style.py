"""One look for every picture and plot, and the object that shows them in a notebook."""

import base64
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

from gemmlab.files import write_whole

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW = "#CC79A7", "#56B4E9", "#F0E442"
INK, GREY, PALE, PAPER = "#1B1F24", "#666E78", "#E8EBEE", "#FFFFFF"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, GREY)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")  # so that colour is never the only cue

DOTS_PER_INCH = 120
SCREEN_PIXELS_PER_INCH = 88

# Pictures bring their own white paper, so they read the same in light and dark themes.
_SETTINGS: dict[Any, Any] = {
    "font.size": 12,
    "text.color": INK,
    "figure.facecolor": PAPER,
    "figure.titlesize": 14,
    "figure.titleweight": "bold",
    "axes.facecolor": PAPER,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.titlesize": 13,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "grid.color": PALE,
    "lines.linewidth": 2.2,
    "legend.frameon": False,
    "legend.fontsize": 11,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the course's style: `with styled():`, or `@styled()` on a function."""
    with matplotlib.rc_context(_SETTINGS):
        yield


def new_figure(width: float = 9, height: float = 4.5) -> Figure:
    """A figure, sized in inches, that pyplot does not know about and so never shows twice."""
    return Figure(figsize=(width, height), layout="constrained")


def tint(colour: str, strength: float = 0.45) -> str:
    """`colour` mixed with white, pale enough for dark text on top."""
    red, green, blue = (1 - strength * (1 - channel) for channel in to_rgb(colour))
    return to_hex((red, green, blue))


class Picture:
    """A finished figure. A notebook shows it as a small PNG; `alt` describes it in words."""

    def __init__(self, figure: Figure, alt: str) -> None:
        self.figure = figure
        self.alt = alt

    def __repr__(self) -> str:
        return f"<Picture: {self.alt}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a .png, .svg or .pdf file."""
        target = Path(path) if Path(path).suffix else Path(path).with_suffix(".png")
        kind = target.suffix[1:].lower()
        write_whole(target, self.png() if kind == "png" else self._render(kind).getvalue())

    def png(self) -> bytes:
        """The picture as a PNG with a palette, a third of the size of a full-colour one."""
        full_colour, indexed = self._render("png", pil_kwargs={"compress_level": 0}), io.BytesIO()
        image = Image.open(full_colour).convert("RGB")
        image.quantize(64, Image.Quantize.MAXCOVERAGE).save(indexed, "png", optimize=True)
        return indexed.getvalue()

    def _render(self, kind: str, **options: Any) -> io.BytesIO:
        file = io.BytesIO()
        with styled():
            self.figure.savefig(
                file,
                format=kind,
                dpi=DOTS_PER_INCH,
                bbox_inches="tight",
                pad_inches=0.15,
                **options,
            )
        return file

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        png = self.png()
        width = Image.open(io.BytesIO(png)).width * SCREEN_PIXELS_PER_INCH // DOTS_PER_INCH
        data = {"image/png": base64.b64encode(png).decode(), "text/plain": repr(self)}
        return data, {"image/png": {"width": width, "alt": self.alt}}
