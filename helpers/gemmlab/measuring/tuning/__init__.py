"""`gemmlab calibrate`, for the planner: time its candidates, fit its constants, judge the fit."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .fitting import Table, fit
from .timings import Timings

HELD_OUT = 4  # one product in this many is kept from the fitter
FEWEST_PRODUCTS = 80  # with fewer, luck would decide which constants are better


class Refit(NamedTuple):
    """New constants, and each held-out product's regret with those in use and with these."""

    constants: dict[str, float]
    before: np.ndarray
    after: np.ndarray

    @property
    def is_better(self) -> bool:
        return bool(self.after.mean() < self.before.mean())


def refit(timings: Timings, start: Mapping[str, float], in_use: Mapping[str, float]) -> Refit:
    products = list(timings.times.items())
    if len(products) < FEWEST_PRODUCTS:
        raise ValueError(
            f"only {len(products)} products were timed, and a fit needs {FEWEST_PRODUCTS}. Run it "
            "again, which reuses the compiled kernels, or give it more --seconds."
        )
    held_out = Table(dict(products[::HELD_OUT]), timings.device)
    del products[::HELD_OUT]
    constants = fit(Table(dict(products), timings.device), start)
    return Refit(constants, held_out.regrets(in_use), held_out.regrets(constants))
