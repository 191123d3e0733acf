"""Running commands as someone does who has only the installed package."""

import os
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
GIT_URL = CHECKOUT.as_uri().replace("file://", "git+file://localhost")  # older pips want a host
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, cwd, env=CLEAN):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
