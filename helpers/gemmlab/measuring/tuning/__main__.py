"""Fit the shipped constants to the shipped timings, starting from the model's defaults."""

from gemmlab.runtime import fitted_constants

from . import refit, timings

shipped = timings.load()
found = refit(shipped, {}, fitted_constants.read(fitted_constants.SHIPPED))
fitted_constants.write(fitted_constants.SHIPPED, shipped.device.name, found.constants)
print(f"Held-out regret was {found.before.mean():.2%}, and is {found.after.mean():.2%}.")
