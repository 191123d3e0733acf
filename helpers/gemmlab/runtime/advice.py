"""Suggesting a size that the simulator can run, for a launch that it has refused."""

import math

from .recording import is_dry_run

_HEADROOM = 8  # well inside the limit on work, so that the wait is seconds and not a minute
_SURE_SIDE = 256  # for a launch that broke another limit before its work was known


def suggest_size(error: ValueError, **sides: int) -> None:
    """If `error` is the simulator's TooLarge, add to its message a size that would do.

    `sides` are the product's, as far as they are known.
    """
    if not (factor := getattr(error, "factor", None)) or is_dry_run():
        return
    is_work = getattr(error, "limit", "work") == "work"
    given = {name: max(int(side), 1) for name, side in sides.items()}
    longest = 1 << max(given.values(), default=1).bit_length() if is_work else _SURE_SIDE
    wanted = math.prod(given.values()) / (factor * _HEADROOM if is_work else factor)

    def volume() -> int:
        return math.prod(min(side, longest) for side in given.values())

    while longest > 1 and volume() > wanted:
        longest //= 2
    if volume() <= wanted and (is_work or len(given) == 3):
        size = ", ".join(f"{name} = {min(side, longest)}" for name, side in given.items())
        advice = f"For a wait of some seconds, try {size}"
    elif is_work:
        advice = f"For a wait of some seconds, try 1/{math.ceil(factor * _HEADROOM):,} of the work"
    else:
        return
    error.args = (f"{str(error).rstrip('.')}. {advice}.",)
