"""Running commands as someone does who has only the installed package."""

import os
import socket
import subprocess
import sys
import time
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
GIT_URL = CHECKOUT.as_uri().replace("file://", "git+file://localhost")  # older pips want a host
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, cwd, env=CLEAN):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_importable(module, *requirements, folder):
    """Install a package that only these checks need into `folder`, unless it is here already."""
    if not find_spec(module):
        run(sys.executable, "-m", "pip", "install", "--target", folder, *requirements, cwd=folder)
        sys.path.append(str(folder))
        invalidate_caches()


def wait_until_listening(port):
    """Jupyter prints its address a moment before it answers there."""
    for _ in range(600):
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
