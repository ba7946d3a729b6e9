"""Reads kubeconfig files and picks one context from them, by kubectl's rules."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from scheduler.kube.auth.credential_files import decode_document, read_again
from scheduler.model.errors import BerthError
from scheduler.model.files.text import DocumentError
from scheduler.model.names import is_http_url

T = TypeVar("T")


class Extension(msgspec.Struct):
    name: str = ""
    extension: Any = None


class Cluster(msgspec.Struct, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Exec(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = ""


class User(msgspec.Struct, rename="kebab", omit_defaults=True):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: dict[str, Any] | None = None
    exec: Exec | None = None
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class Target(msgspec.Struct, frozen=True):
    """A context with its cluster and user looked up, and their paths made absolute."""

    context: str
    cluster: Cluster
    user: User
    namespace: str
    user_name: str
    user_file: Path | None
    """The file that defines the user."""


class _Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(msgspec.Struct):
    name: str
    cluster: Cluster = msgspec.field(default_factory=Cluster)
    user: User = msgspec.field(default_factory=User)
    context: _Context = msgspec.field(default_factory=_Context)


class _File(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


def read_kubeconfig(paths: Sequence[Path], context: str | None) -> Target:
    """Merges the files and looks up the context. The first file to define a name wins."""
    files = [_read_file(path) for path in paths]
    clusters = {each.name: each.cluster for file in files[::-1] for each in file.clusters}
    users = {each.name: each.user for file in files[::-1] for each in file.users}
    origins = {
        each.name: path
        for path, file in zip(paths[::-1], files[::-1], strict=True)
        for each in file.users
    }
    contexts = {each.name: each.context for file in files[::-1] for each in file.contexts}
    name = context or next((file.current_context for file in files if file.current_context), "")
    try:
        if not contexts:
            raise ValueError("it has no contexts; name a file that kubectl can use")
        if not name:
            raise ValueError("current-context is not set; run kubectl config use-context")
        chosen = _look_up("context", name, contexts)
        cluster = _look_up("cluster", chosen.cluster, clusters)
        if not is_http_url(cluster.server):
            shown = re.sub(r"(?s)\A.*@", "...@", cluster.server)  # hides a password
            problem = f"cluster {chosen.cluster!r} has server {shown!r}"
            raise ValueError(f"{problem}; write https://HOST:PORT")
        user = _look_up("user", chosen.user, users) if chosen.user else User()
        return Target(name, cluster, user, chosen.namespace, chosen.user, origins.get(chosen.user))
    except ValueError as error:
        raise BerthError(f"kubeconfig {', '.join(map(str, paths))}: {error}") from None


def _look_up(what: str, name: str, known: dict[str, T]) -> T:
    if name not in known:
        choices = ", ".join(map(repr, sorted(known))) or "none"
        raise ValueError(f"there is no {what} {name!r}; it has {choices}")
    return known[name]


def _read_file(path: Path) -> _File:
    try:
        file = decode_document(read_again(path), _File)
    except DocumentError as error:
        raise BerthError(f"kubeconfig {path}: {error}") from None
    for entry in (*file.clusters, *file.users):
        _anchor_paths(entry, path.absolute().parent)
    return file


def _anchor_paths(entry: _Entry, folder: Path) -> None:
    """Resolves relative paths against the folder of the kubeconfig that holds them."""

    def anchored(path: str) -> str:
        return path and str(folder / path)

    cluster, user = entry.cluster, entry.user
    cluster.certificate_authority = anchored(cluster.certificate_authority)
    user.client_certificate = anchored(user.client_certificate)
    user.client_key = anchored(user.client_key)
    user.token_file = anchored(user.token_file)
    if user.exec and "/" in user.exec.command:
        user.exec.command = anchored(user.exec.command)
