"""The roofline's picture."""

from collections.abc import Sequence
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from gemmlab.measuring.contender_estimates import Estimate
from gemmlab.measuring.results import Figures
from gemmlab.measuring.tables import three_digits
from gemmlab.teaching import style
from gemmlab.teaching.plots import RANGE, draw_range, peer_type, provenance
from gemmlab.teaching.style import Picture, new_figure, styled


@styled()
def roof(
    points: Sequence[tuple[float, Figures]], peak: float, bandwidth: float, alt: str
) -> Picture:
    """Kernels at their intensities, under a roof of `peak` throughput and `bandwidth` TB/s."""
    figure = new_figure(8.5, 4.8)
    axes, unit = figure.subplots(), points[0][1].problem.unit
    ridge, intensities = peak / bandwidth, [intensity for intensity, _ in points]
    left, right = min(*intensities, ridge) / 3, max(*intensities, ridge) * 12
    axes.loglog([left, ridge, right], [left * bandwidth, peak, peak], color=style.INK)
    looks = zip(cycle(style.PALETTE[:6]), cycle(style.MARKERS))
    look_of = dict(zip(dict.fromkeys(m.label for _, m in points), looks, strict=False))
    for intensity, m in points:
        colour, marker = look_of[m.label]
        speed, fill, size = f"{three_digits(m.rate)} {unit}", colour, 10
        if isinstance(m, Estimate):  # larger, so that it shows around a recording of the same
            speed, fill, size = f"≈ {speed} estimated", "none", 15
            draw_range(axes, intensity, m, colour)
        label = f"{m.label}: {speed}, intensity {intensity:.3g}"
        axes.plot(intensity, m.rate or 0, marker, color=colour, mfc=fill, ms=size, label=label)
    _label_roof(axes, (left, right), peak, bandwidth, unit)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.set(
        xlim=(left, right), xlabel="arithmetic intensity (operations per byte that threads load)"
    )
    axes.set_ylim(top=2.5 * max(peak, *(m.rate or 0 for _, m in points)))
    axes.set_ylabel(f"throughput ({unit})")
    axes.grid()
    figures = [m for _, m in points]
    real = [m for m in figures if not isinstance(m, Estimate)]
    origin = provenance(real or figures)
    if len(real) < len(figures):
        origin += ", with estimates" if real else ", under its recorded roof"
        figure.legend(loc="outside lower center", ncols=2, title=f"hollow: estimated; {RANGE}")
    else:
        axes.legend(loc="lower right")
    axes.set_title(f"{peer_type(figures[0])}, {origin}", loc="left")
    return Picture(figure, alt)


def _label_roof(
    axes: Axes, span: tuple[float, float], peak: float, bandwidth: float, unit: str
) -> None:
    (left, right), ridge = span, peak / bandwidth
    corners = [left * bandwidth, peak, peak]
    axes.fill_between([left, ridge, right], corners, color=style.tint(style.SKY, 0.15), zorder=0)
    labels = (
        (f"peak: {three_digits(peak)} {unit}", (right, peak), (-4, 7), "right"),
        (f"ridge: {ridge:.0f}", (ridge, peak), (0, 7), "right"),
        (f"bandwidth: {three_digits(bandwidth)} TB/s", (left, corners[0]), (30, 2), "left"),
    )
    for text, point, offset, side in labels:
        axes.annotate(text, point, offset, textcoords="offset points", ha=side)
