"""Fit the shipped constants to the shipped timings, starting from the model's defaults."""

from gemmlab.runtime import fitted_constants

from . import refit, timings

shipped = timings.load()
found = refit(shipped, {}, fitted_constants.read(fitted_constants.SHIPPED))
fitted_constants.write(fitted_constants.SHIPPED, shipped.device.name, found.constants)
for when, regrets in ("was", found.before), ("is", found.after):
    print(
        f"Held-out regret {when} {regrets.mean():.1%} on average, and {regrets.max():.0%} at worst."
    )
