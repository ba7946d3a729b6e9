"""What nodes have free beside their pods and Reservations, by arithmetic that is not Berth's."""

from collections import Counter

from scheduler.sandbox import amounts
from tests.plugins.reservation.bookings import link
from tests.support.history import left_by, name_of, pods_on


def free_room(nodes, pods, reservations):
    """By node and resource. It may be less than nothing."""
    free = {name_of(node): left_by(pods_on(name_of(node), pods), node) for node in nodes}
    for each in filter(holds_room, reservations):
        free[each["status"]["nodeName"]].subtract(+unused(each, pods))
    return free


def has_room(free, pod):
    return free >= amounts.requests(pod)


def holds_room(reservation):
    return reservation.get("status", {}).get("phase") in ("Available", "Waiting")


def is_available(reservation):
    return reservation.get("status", {}).get("phase") == "Available"


def unused(reservation, pods):
    """Less than nothing where its owners take more than was reserved."""
    left = Counter(pods=1) + amounts.allocatable(reservation)
    for pod in owners_in(reservation, pods):
        left.subtract({name: n for name, n in amounts.requests(pod).items() if name in left})
    return left


def owners_in(reservation, pods):
    there = pods_on(reservation.get("status", {}).get("nodeName", ""), pods)
    return [pod for pod in there if link(pod) == name_of(reservation)]
