"""Runs a kubeconfig's credential plugin. kubernetes_asyncio's runner cannot end one that hangs."""

import asyncio
import contextlib
import datetime
import os
import signal
from subprocess import DEVNULL, PIPE

import msgspec

from scheduler.kube.credential_files import decode_document
from scheduler.kube.kubeconfig import Cluster, Exec
from scheduler.model.errors import BerthError
from scheduler.model.files.text import DocumentError


class Issued(msgspec.Struct, frozen=True, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime.datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: Issued


async def run_plugin(plugin: Exec, cluster: Cluster) -> Issued:
    name = f"exec plugin {plugin.command}"
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=_environment(plugin, cluster),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise BerthError(f"{name} cannot start: {error.strerror}. {plugin.install_hint}") from None
    try:
        output, complaint = await process.communicate()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        raise
    if process.returncode:
        last_words = complaint[-500:].decode(errors="replace")
        raise BerthError(f"{name} exited with {process.returncode}: {last_words}")
    try:
        issued = decode_document(output, _ExecCredential).status
    except DocumentError as error:
        raise BerthError(f"{name} did not print an ExecCredential: {error}") from None
    if not issued.token and not (issued.client_certificate_data and issued.client_key_data):
        raise BerthError(f"{name} gave neither a token nor a client certificate with its key")
    return issued


def _environment(plugin: Exec, cluster: Cluster) -> dict[str, str]:
    spec: dict[str, object] = {"interactive": False}
    if plugin.provide_cluster_info:
        spec["cluster"] = cluster
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    return {
        **os.environ,
        **{variable.name: variable.value for variable in plugin.env},
        "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
    }
