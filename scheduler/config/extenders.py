"""Checks `extenders` by kube-scheduler's rules."""

import base64
import binascii
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final
from urllib.parse import urlsplit

import msgspec

from scheduler.config import schema
from scheduler.config.errors import ConfigError, show
from scheduler.engine.settings import ExtenderSettings, ExtenderTls, ProfileSettings
from scheduler.model.names import is_http_url, is_qualified_name
from scheduler.sdk import is_extended, parse_duration

_DEFAULT_TIMEOUT: Final = 5
_FIT: Final = "NodeResourcesFit"


def build_extenders(
    entries: Sequence[schema.Extender], notes: list[str]
) -> tuple[ExtenderSettings, ...]:
    """Returns the extenders' settings, with the ignorable extenders last, as in kube-scheduler."""
    built, managed = list[ExtenderSettings](), set[str]()
    for index, entry in enumerate(entries):
        where = f"extenders[{index}]"
        if entry.bind_verb and any("bind" in each.verbs for each in built):
            raise ConfigError(f"{where}.bindVerb", "only one extender can bind: remove one")
        for number, resource in enumerate(entry.managed_resources):
            _check_managed(resource.name, managed, f"{where}.managedResources[{number}].name")
        built.append(_extender(entry, where, notes))
    return tuple(sorted(built, key=lambda each: each.ignorable))


def leave_to_extenders(
    profile: ProfileSettings, entries: Sequence[schema.Extender]
) -> ProfileSettings:
    """Replaces NodeResourcesFit's `ignoredResources` with those marked `ignoredByScheduler`."""
    names = tuple(r.name for e in entries for r in e.managed_resources if r.ignored_by_scheduler)
    if not names or _FIT not in profile.plugins:
        return profile
    fit = profile.plugins[_FIT]
    fit = replace(fit, args=msgspec.structs.replace(fit.args, ignored_resources=names))
    return replace(profile, plugins={**profile.plugins, _FIT: fit})


def _extender(entry: schema.Extender, where: str, notes: list[str]) -> ExtenderSettings:
    verbs = {
        verb: getattr(entry, f"{verb}_verb") for verb in ("filter", "prioritize", "preempt", "bind")
    }
    if entry.prioritize_verb and entry.weight <= 0:
        raise ConfigError(f"{where}.weight", "must be above zero, since there is a prioritizeVerb")
    return ExtenderSettings(
        url=entry.url_prefix,
        name=_without_password(entry.url_prefix, any(verbs.values()), f"{where}.urlPrefix"),
        verbs={verb: path for verb, path in verbs.items() if path},
        weight=entry.weight,
        timeout=_timeout(entry.http_timeout, f"{where}.httpTimeout"),
        node_cache_capable=entry.node_cache_capable,
        managed_resources=frozenset(each.name for each in entry.managed_resources),
        ignorable=entry.ignorable,
        tls=_tls(entry, where, notes),
    )


def _check_managed(name: str, taken: set[str], where: str) -> None:
    if not (is_qualified_name(name) and is_extended(name)):
        problem = f"must be an extended resource, such as example.com/gpu, not {show(name)}"
        raise ConfigError(where, problem)
    if name in taken:
        raise ConfigError(where, f"{name} is managed twice: leave it to one extender")
    taken.add(name)


def _without_password(url: str, is_called: bool, where: str) -> str:
    if is_http_url(url):
        netloc = urlsplit(url).netloc
        return url.replace(netloc, netloc.rpartition("@")[2], 1)
    if is_called:
        raise ConfigError(where, "must be a URL such as http://extender.kube-system:8888/scheduler")
    return ""


def _timeout(text: object, where: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise ConfigError(where, str(error)) from None
    if seconds < 0:
        raise ConfigError(where, f"must be above zero, not {text}")
    return seconds or _DEFAULT_TIMEOUT


def _tls(entry: schema.Extender, where: str, notes: list[str]) -> ExtenderTls:
    given = entry.tls_config
    authority = _pem(given.ca_data, given.ca_file, f"{where}.tlsConfig.caData")
    if authority and given.insecure:
        raise ConfigError(f"{where}.tlsConfig.insecure", "cannot go with a CA: remove one")
    if entry.enable_https and entry.url_prefix.lower().startswith("http:"):
        notes.append(f"{where}: enableHTTPS has no effect on an http URL; write https in urlPrefix")
    return ExtenderTls(
        authority=authority,
        certificate=_pem(given.cert_data, given.cert_file, f"{where}.tlsConfig.certData"),
        key=_pem(given.key_data, given.key_file, f"{where}.tlsConfig.keyData"),
        server_name=given.server_name,
        verify=not given.insecure,
    )


def _pem(data: str, file: str, where: str) -> bytes | Path:
    try:
        return base64.b64decode("".join(data.split()), validate=True) or (
            Path(file) if file else b""
        )
    except (binascii.Error, ValueError):
        raise ConfigError(where, "must be PEM text, encoded in base64") from None
