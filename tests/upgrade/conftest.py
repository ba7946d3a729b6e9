"""The first release, from the git history. `make upgrade` runs these tests, and `make test` does
not, since an export or a shallow clone has no history.
"""

import subprocess
import sys

import pytest

from tests.support.helm import ROOT

FIRST_RELEASE = "7fdcb31"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder with the files of the first release."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "-C", ROOT, "archive", FIRST_RELEASE], capture_output=True)
    if archive.returncode:
        advice = "Use a full clone, or run `git fetch --unshallow`"
        pytest.exit(f"Cannot read commit {FIRST_RELEASE}. {advice}. {archive.stderr.decode()}", 1)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture(scope="session")
def released_code(released, tmp_path_factory):
    """The folders that go first on `sys.path` to run the first release with its own pins."""
    then, now = ((each / "requirements.lock").read_text().splitlines() for each in (released, ROOT))
    libraries = tmp_path_factory.mktemp("libraries")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*install, f"--target={libraries}", *set(then) - set(now)], check=True)
    return [str(released), str(libraries)]
