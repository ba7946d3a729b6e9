"""What a random pod asks for: its containers, their ports and its requests."""

from tests.parity.generator.vocabulary import (
    GPU,
    HUGE_PAGES,
    LICENCE,
    OVERHEADS,
    POD_IMAGES,
    present,
)

_SMALL = {
    "cpu": ("0", "1m", "100m", "0.25"),
    "memory": ("0", "500m", "64Mi", "1e8", "123456789", "0.2Gi", "100000100m"),
}
_ANY = {
    "cpu": (*_SMALL["cpu"], "333u", "500m", "777m", "1", "1.5"),
    "memory": (*_SMALL["memory"], "500M", "1Gi", "1.5Gi"),
}
_LARGE = {"cpu": ("1", "1900m", "3", "7", "15"), "memory": ("1Gi", "3G", "7Gi", "15Gi")}


def demands(dice, *, greedy=False):
    """Fields of a pod's spec."""
    pod_level = dice.uses("pod-level resources", 0.1)
    amounts = _SMALL if pod_level else _ANY
    containers = [_container(dice, f"main-{i}", amounts) for i in range(dice.one(1, 1, 1, 2, 3))]
    if greedy and not pod_level:
        containers[0] = _container(dice, "main-0", _LARGE)
    init_count = dice.randint(1, 3) if dice.uses("init containers", 0.2) else 0
    init_containers = [
        _container(dice, f"init-{i}", amounts) | present(restartPolicy=dice.maybe(0.5, "Always"))
        for i in range(init_count)
    ]
    if dice.uses("host ports", 0.18):
        for number in dice.some((80, 443)):
            dice.choice(containers + init_containers)["ports"].append(_port(dice, number))
    return present(
        containers=containers,
        initContainers=init_containers or None,
        resources=_pod_level(dice) if pod_level else None,
        runtimeClassName=dice.choice(list(OVERHEADS)) if dice.uses("overhead", 0.1) else None,
    )


def beyond_any_node(dice):
    """One container, as kube-scheduler's sums wrap at 8Ei and Berth's do not."""
    requests = dice.one({"memory": "7Ei"}, {"cpu": "1e6"}, {"ephemeral-storage": "1Pi"})
    return {"containers": [{"name": "main", "image": "web", "resources": {"requests": requests}}]}


def resize_status(dice, spec):
    """Fields of the status of a bound pod whose containers hold other amounts than they ask for."""

    def status(container, is_resizable):
        actual = dice.maybe(0.85, {"requests": _cpu_and_memory(dice, _ANY)})
        allocated = dice.maybe(0.7, _cpu_and_memory(dice, _ANY))
        # 1.34.3 passes over these figures, and Berth counts them as 1.37 does. They agree with
        # the spec here, and test_newer_kubernetes.py has the cases in which they do not.
        if actual is None or not is_resizable:
            wanted = container["resources"]["limits"] | container["resources"]["requests"]
            actual, allocated = actual and {"requests": wanted}, allocated and wanted
        return present(name=container["name"], resources=actual, allocatedResources=allocated)

    def statuses(containers, *, are_init=False):
        return [
            status(each, is_resizable=not are_init or "restartPolicy" in each)
            for each in containers
            if dice.chance(0.85)
        ]

    reason = dice.one("Infeasible", "Deferred", None)
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    return {
        "containerStatuses": statuses(spec["containers"]),
        "initContainerStatuses": statuses(spec.get("initContainers", []), are_init=True),
        "conditions": [pending] if reason else [],
    }


def _container(dice, name, amounts):
    requests = _cpu_and_memory(dice, amounts)
    limits = {}
    if dice.uses("ephemeral storage", 0.08):
        requests["ephemeral-storage"] = dice.one("1Gi", "6G", "20Gi")
    if dice.uses("extended resources", 0.1):
        limits[dice.one(GPU, GPU, LICENCE)] = dice.one("0", "1", "1", "2")
    if amounts is not _SMALL:  # a pod-level figure may not be less than its containers'
        if dice.uses("huge pages", 0.06) and requests.keys() & {"cpu", "memory"}:
            limits[HUGE_PAGES] = dice.one("2Mi", "48Mi", "512Mi")
        if "cpu" not in requests and dice.chance(0.2):
            limits["cpu"] = "600m"  # which the API server copies to the request
    resources = {"requests": requests, "limits": limits}
    return {"name": name, "image": dice.choice(POD_IMAGES), "resources": resources, "ports": []}


def _cpu_and_memory(dice, amounts):
    return {name: dice.choice(options) for name, options in amounts.items() if dice.chance(0.75)}


def _pod_level(dice):
    options = {"cpu": ("1500m", "2", "3.3"), "memory": ("1.5Gi", "3G")}
    amounts = {name: dice.choice(options[name]) for name in dice.some(options)}
    if dice.chance(0.2):
        return {"limits": amounts | {HUGE_PAGES: "32Mi"}}
    return {dice.one("requests", "requests", "limits"): amounts}


def _port(dice, number):
    return present(
        containerPort=number,
        hostPort=dice.maybe(0.9, number),
        protocol=dice.one(None, None, "TCP", "UDP", "SCTP"),
        hostIP=dice.one(None, None, "0.0.0.0", "192.0.2.1", "192.0.2.2", "::"),
    )
