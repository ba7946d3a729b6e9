"""Implements Kubernetes' CEL functions for IP addresses and CIDR ranges."""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from scheduler.plugins.devices.cel.errors import NO_OVERLOAD, EvaluationError
from scheduler.plugins.devices.cel.functions.registry import function
from scheduler.plugins.devices.cel.values import Opaque

_PREFIX_LENGTH = re.compile(r"0|[1-9][0-9]{0,2}")
_LINK_SCOPE = 2


@dataclass(frozen=True)
class Ip(Opaque):
    TYPE = "net.IP"
    address: IPv4Address | IPv6Address


@dataclass(frozen=True)
class Cidr(Opaque):
    TYPE = "net.CIDR"
    address: IPv4Address | IPv6Address
    length: int

    def masked(self) -> "Cidr":
        spare = self.address.max_prefixlen - self.length
        return Cidr(type(self.address)(int(self.address) >> spare << spare), self.length)

    def contains(self, other: "Ip | Cidr") -> bool:
        if other.address.version != self.address.version:
            return False
        is_wider = isinstance(other, Cidr) and other.length < self.length
        return not is_wider and Cidr(other.address, self.length).masked() == self.masked()


def _read_ip(text: str) -> Ip | None:
    """As in Kubernetes, zones and IPv4-mapped IPv6 addresses are invalid."""
    with suppress(ValueError):
        address = ip_address(text)
        if isinstance(address, IPv4Address) or not (address.scope_id or address.ipv4_mapped):
            return Ip(address)
    return None


def _read_cidr(text: str) -> Cidr | None:
    host, _, length = text.rpartition("/")
    ip = _read_ip(host)
    if ip and _PREFIX_LENGTH.fullmatch(length) and int(length) <= ip.address.max_prefixlen:
        return Cidr(ip.address, int(length))
    return None


@function("ip", "string")
def _ip(text: str) -> Ip:
    if ip := _read_ip(text):
        return ip
    raise EvaluationError(f'IP Address "{text}" parse error during conversion from string')


@function("cidr", "string")
def _cidr(text: str) -> Cidr:
    if cidr := _read_cidr(text):
        return cidr
    raise EvaluationError(f'network address "{text}" parse error during conversion from string')


@function("containsIP", "net.CIDR string")
def _contains_ip(cidr: Cidr, text: str) -> bool:
    if ip := _read_ip(text):
        return cidr.contains(ip)
    raise EvaluationError(NO_OVERLOAD)


@function("isGlobalUnicast", "net.IP")
def _is_global_unicast(ip: Ip) -> bool:
    """Unlike Python's `is_global`, this is true for private addresses."""
    address = ip.address
    is_special = address.is_unspecified or address.is_loopback or address.is_link_local
    return not (is_special or address.is_multicast or str(address) == "255.255.255.255")


@function("isLinkLocalMulticast", "net.IP")
def _is_link_local_multicast(ip: Ip) -> bool:
    if isinstance(ip.address, IPv4Address):
        return ip.address in ip_network("224.0.0.0/24")
    return ip.address.is_multicast and ip.address.packed[1] % 16 == _LINK_SCOPE


function("ip.isCanonical", "string")(lambda text: str(_ip(text).address) == text)
function("isUnspecified", "net.IP")(lambda ip: ip.address.is_unspecified)
function("isLoopback", "net.IP")(lambda ip: ip.address.is_loopback)
function("isLinkLocalUnicast", "net.IP")(lambda ip: ip.address.is_link_local)
function("isIP", "string")(lambda text: _read_ip(text) is not None)
function("isCIDR", "string")(lambda text: _read_cidr(text) is not None)
function("family", "net.IP")(lambda ip: ip.address.version)
function("string", "net.IP")(lambda ip: str(ip.address))
function("string", "net.CIDR")(lambda cidr: f"{cidr.address}/{cidr.length}")
function("ip", "net.CIDR")(lambda cidr: Ip(cidr.address))
function("prefixLength", "net.CIDR")(lambda cidr: cidr.length)
function("masked", "net.CIDR")(Cidr.masked)
function("containsIP", "net.CIDR net.IP")(Cidr.contains)
function("containsCIDR", "net.CIDR net.CIDR")(Cidr.contains)
function("containsCIDR", "net.CIDR string")(lambda cidr, text: cidr.contains(_cidr(text)))
