"""Implements URLs that need no escaping. Go and Python parse other URLs differently."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs

from scheduler.plugins.devices.cel.errors import Budget, EvaluationError, UnsupportedError
from scheduler.plugins.devices.cel.functions.registry import function
from scheduler.plugins.devices.cel.values import Map, Opaque

_PLAIN = re.compile(
    r"(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*+)://(?P<name>[\w.-]++)(?P<port>:\d*+)?|(?=/(?!/)))"
    r"(?P<path>/[\w.~/:@=&+,$-]*+)?(?P<query>\?[\w.~/:@=&+,-]*+)?",
    re.ASCII,
)


@dataclass(frozen=True)
class Url(Opaque):
    """`port` includes its leading `:`, and `query` its leading `?`."""

    TYPE = "kubernetes.URL"
    scheme: str
    name: str
    port: str
    path: str
    query: str


def _read(text: str) -> Url | None:
    if parts := _PLAIN.fullmatch(text):
        scheme, *others = parts.groups("")
        return Url(scheme.lower(), *others)
    if ":" in text or text.startswith(("/", "*")):
        raise UnsupportedError(
            "a URL with a user, a fragment, an IPv6 address, no host or escapes is not supported"
        )
    return None


@function("url", "string")
def _url(text: str) -> Url:
    if url := _read(text):
        return url
    raise EvaluationError(f'URL "{text}" parse error during conversion from string')


@function("getQuery", Url.TYPE, metered=True)
def _query(budget: Budget, url: Url) -> Map:
    budget.pay(2 * len(url.query))
    values = parse_qs(url.query[1:], keep_blank_values=True)
    return Map((key, tuple(each)) for key, each in values.items())


function("isURL", "string")(lambda text: _read(text) is not None)
function("getScheme", Url.TYPE)(lambda url: url.scheme)
function("getHost", Url.TYPE)(lambda url: url.name + url.port)
function("getHostname", Url.TYPE)(lambda url: url.name)
function("getPort", Url.TYPE)(lambda url: url.port[1:])
function("getEscapedPath", Url.TYPE)(lambda url: url.path)
