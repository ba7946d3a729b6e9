"""Checks the syntax of object names, labels, resource names, hosts and URLs."""

import ipaddress
import re
from typing import Final
from urllib.parse import urlsplit

_LABEL: Final = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_LABEL: Final = re.compile(_LABEL)
_SUBDOMAIN: Final = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_LABEL_VALUE: Final = re.compile("([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_HOST: Final = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?")


def is_dns_label(name: str) -> bool:
    """Whether the name is valid for a namespace."""
    return len(name) <= 63 and _DNS_LABEL.fullmatch(name) is not None


def is_subdomain(name: str) -> bool:
    """Whether the name is valid for a pod, a node or a Lease."""
    return len(name) <= 253 and _SUBDOMAIN.fullmatch(name) is not None


def is_label_value(text: str) -> bool:
    return _LABEL_VALUE.fullmatch(text) is not None


def is_qualified_name(name: str) -> bool:
    """Whether the name is a valid label key or resource name."""
    prefix, slash, rest = name.rpartition("/")
    return bool(rest) and is_label_value(rest) and (not slash or is_subdomain(prefix))


def check_qualified_name(name: str, field: str) -> None:
    """Raises `ValueError` unless the name is a valid label key.

    Use it for a plugin's args. The names of resources have the same form.
    """
    if not is_qualified_name(name):
        raise ValueError(
            f"`{field}` has {name!r:.80}: use up to 63 letters, digits, `-`, `_` and `.`, "
            "after an optional prefix such as `example.com/`"
        )


def is_host(name: str) -> bool:
    """Whether the text is a host name, or an IP address without brackets."""
    try:
        name.encode("idna")
        return bool(ipaddress.IPv6Address(name) if ":" in name else _HOST.fullmatch(name))
    except ValueError:
        return False


def is_http_url(text: str) -> bool:
    if not text.isprintable() or text != text.strip():  # `urlsplit` would silently drop these
        return False
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and url.port != 0 and is_host(url.hostname or "")
    except ValueError:
        return False
