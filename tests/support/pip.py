"""pip, with the locked build backend and no index: a test that only builds needs no network."""

import subprocess
import sys


def pip(command, *args):
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--check-build-dependencies"
    subprocess.run([sys.executable, "-m", "pip", command, *offline, *args], check=True)
