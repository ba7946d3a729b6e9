import subprocess
import sys

import pytest

OURS = "from scheduler.kube.library import ApiClient"
THEIRS = "from kubernetes_asyncio import client, config"


def run(*lines, flags=()):
    argv = [sys.executable, *flags, "-c", "\n".join(lines)]
    return subprocess.run(argv, capture_output=True, text=True, check=True)


def test_the_generated_modules_are_not_imported():
    imports = run(OURS, flags=["-X", "importtime"]).stderr
    assert 0 < imports.count("kubernetes_asyncio.") < 10


@pytest.mark.parametrize("imports", [(OURS, THEIRS), (THEIRS, OURS)], ids=["later", "earlier"])
def test_a_plugin_gets_the_whole_library(imports):
    use = "print(client.CoreV1Api.__name__, client.models.V1Pod().kind, bool(config.load_config))"
    assert run(*imports, use).stdout == "CoreV1Api None True\n"
