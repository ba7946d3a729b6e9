"""Why Berth reads kubeconfigs itself: one fault in each step of kubernetes_asyncio's loader.

When one of these fails, the library has been mended, and can take that step over.
"""

import asyncio
import base64
import json
import os
import signal
from pathlib import Path

import psutil
import pytest
from kubernetes_asyncio import client, config

from scheduler.kube.auth.sources import KubeconfigSource
from tests.support.waiting import eventually


@pytest.fixture
def write(tmp_path):
    def write(user, name="main"):
        content = {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": name, "user": user}],
        }
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    return write


async def by_library(*paths):
    loaded = client.Configuration()
    listed = os.pathsep.join(map(str, paths))
    await config.load_kube_config(listed, None, loaded, False, str(paths[0].parent))
    return loaded


async def authorizations(*paths):
    """The library's, and Berth's."""
    login = await KubeconfigSource(paths, None).read(rejected=False)
    return (await by_library(*paths)).api_key["BearerToken"], dict(login.headers)["Authorization"]


def plugin(script):
    return {"exec": {"apiVersion": "v1", "command": "sh", "args": ["-c", script]}}


async def test_merging_takes_the_last_files_context_and_so_another_cluster(write):
    paths = write({"token": "first"}, "a"), write({"token": "last"}, "b")
    assert await authorizations(*paths) == ("Bearer last", "Bearer first")


async def test_a_plugin_wins_over_the_users_own_token(write):
    issued = {"apiVersion": "v1", "kind": "ExecCredential", "status": {"token": "plugin"}}
    path = write(plugin(f"echo '{json.dumps(issued)}'") | {"token": "own"})
    assert await authorizations(path) == ("Bearer plugin", "Bearer own")


async def test_a_stale_token_wins_over_the_file_that_rotates(write, tmp_path):
    (tmp_path / "token").write_text("fresh")
    path = write({"token": "stale", "tokenFile": str(tmp_path / "token")})
    assert await authorizations(path) == ("Bearer stale", "Bearer fresh")


async def test_impersonation_is_dropped_so_requests_have_the_wider_rights(write):
    loaded = await by_library(write({"token": "admin", "as": "deputy"}))
    assert "deputy" not in repr(vars(loaded))


async def test_an_error_quotes_the_token(write):
    with pytest.raises(config.ConfigException, match="SECRET"):
        await by_library(
            write(
                {
                    "token": "SECRET",
                    "auth-provider": {"name": "oidc", "config": {"refresh-token": "r"}},
                }
            )
        )


async def test_a_private_key_is_left_in_a_file(write):
    loaded = await by_library(write({"client-key-data": base64.b64encode(b"KEY").decode()}))
    assert await asyncio.to_thread(Path(loaded.key_file).read_text) == "KEY"


async def test_a_plugin_that_hangs_outlives_its_timeout(write, tmp_path):
    pid = tmp_path / "pid"
    # The output fills the pipe, so the file appears only once the library is waiting for the end.
    script = f"head -c 4000000 /dev/zero; echo $$ > {pid}; exec sleep 200"
    loading = asyncio.create_task(by_library(write(plugin(script))))
    number = int(await eventually(lambda: pid.exists() and pid.read_text(), "the plugin"))
    loading.cancel()
    await asyncio.wait([loading])
    assert psutil.Process(number).status() != psutil.STATUS_ZOMBIE
    os.kill(number, signal.SIGKILL)
    await eventually(lambda: not psutil.pid_exists(number), "the plugin to end")
