"""Runs a kubeconfig's credential plugin."""

import asyncio
import base64
import contextlib
import datetime
import os
import signal
from subprocess import DEVNULL, PIPE
from typing import Final

import msgspec

from scheduler.kube.auth.credential_files import decode_document
from scheduler.kube.auth.kubeconfig import Cluster, Exec
from scheduler.model.errors import BerthError
from scheduler.model.files.text import DocumentError

_EXTENSION: Final = "client.authentication.k8s.io/exec"


class Issued(msgspec.Struct, frozen=True, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime.datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: Issued


def is_at_terminal() -> bool:
    return os.isatty(0)


async def run_plugin(plugin: Exec, cluster: Cluster, authority: bytes) -> Issued:
    """Runs the plugin. As with kubectl, it shares Berth's standard error and terminal."""
    name, at_terminal = f"exec plugin {plugin.command}", is_at_terminal()
    if plugin.interactive_mode == "Always" and not at_terminal:
        raise BerthError(f"{name} has interactiveMode Always, but standard input is not a terminal")
    interactive = at_terminal and plugin.interactive_mode != "Never"
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=_environment(plugin, spec),
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
            # A new session lets Berth kill the plugin's children too, but has no terminal.
            start_new_session=not at_terminal,
        )
    except OSError as error:
        raise BerthError(f"{name} cannot start: {error.strerror}. {plugin.install_hint}") from None
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            (os.kill if at_terminal else os.killpg)(process.pid, signal.SIGKILL)
        if not at_terminal:  # at a terminal, a surviving child could block this wait
            await process.wait()
        raise
    if process.returncode:
        raise BerthError(f"{name} exited with {process.returncode}")
    try:
        issued = decode_document(output, _ExecCredential).status
    except DocumentError as error:
        raise BerthError(f"{name} did not print an ExecCredential: {error}") from None
    if not issued.token and not (issued.client_certificate_data and issued.client_key_data):
        raise BerthError(f"{name} gave neither a token nor a client certificate with its key")
    return issued


def _cluster_info(cluster: Cluster, authority: bytes) -> dict[str, object]:
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {key: value for key, value in fields.items() if value} | {"config": config}


def _environment(plugin: Exec, spec: dict[str, object]) -> dict[str, str]:
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    return {
        **os.environ,
        **{variable.name: variable.value for variable in plugin.env},
        "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
    }
