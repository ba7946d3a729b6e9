"""Whether two placed pods may not be where they are: by host ports, or by anti-affinity."""

from scheduler.sdk import HostPort, Node, Pod


def clash(pod: Pod, node: Node, other: Pod, others_node: Node) -> str:
    """Returns the cause in words, or an empty string if the two pods can both stay."""
    if node.name == others_node.name:
        for port in pod.host_ports:
            if any(_overlap(port, each) for each in other.host_ports):
                return f"took host port {port.port}"
    for owner, target in (pod, other), (other, pod):
        for term in owner.affinity.pod_anti_affinity.required:
            domain = node.labels.get(term.topology_key)
            if domain is None or domain != others_node.labels.get(term.topology_key):
                continue
            # A namespace selector counts as a match: the pod's next attempt evaluates it in full.
            namespaces = term.namespaces or (owner.namespace,)
            is_in_scope = term.namespace_selector or target.namespace in namespaces
            if is_in_scope and term.label_selector and term.label_selector.matches(target.labels):
                return f"came to {term.topology_key}={domain}, against a required anti-affinity"
    return ""


def _overlap(port: HostPort, other: HostPort) -> bool:
    is_same_port = (port.protocol, port.port) == (other.protocol, other.port)
    return is_same_port and (port.ip == other.ip or "0.0.0.0" in (port.ip, other.ip))
