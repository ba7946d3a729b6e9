"""The args of the Prometheus source, with queries for node-exporter and cAdvisor."""

from collections.abc import Mapping
from typing import Final
from urllib.parse import urlsplit

from msgspec import field

from scheduler.sdk import CPU, MEMORY, Args, parse_duration

# A series without a container is a whole pod's or a whole node's, and POD is the pause container.
_CONTAINERS: Final = '{container!="",container!="POD"}'


def _by_pod(series: str) -> str:
    """Sums by pod. `max` drops the duplicates from double scrapes and restarted containers."""
    return f"sum by (namespace, pod) (max by (namespace, pod, container) ({series}))"


class PrometheusArgs(Args, frozen=True):
    url: str
    """The address that comes before `/api/v1/query`. Redirects are not followed."""
    bearer_token_file: str = ""
    """A file with the token to send. It is read again at each poll."""
    ca_file: str = ""
    """A file with the certificates to trust. It is read again at each poll."""
    window: str = "2m"
    """The range over which the default queries take rates. Use four scrape intervals or more."""
    node_queries: dict[str, str] = field(default_factory=dict)
    """PromQL for a node's use of each resource, in cores for cpu and otherwise in whole units."""
    pod_queries: dict[str, str] = field(default_factory=dict)
    """PromQL for a pod's use of each resource. Series need the labels `namespace` and `pod`."""

    def __post_init__(self) -> None:
        url = urlsplit(self.url)
        # The URL is not quoted back, as it may hold a secret.
        if "@" in self.url or url.query or url.fragment:
            raise ValueError("`url` takes no user, query or fragment: use bearerTokenFile")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("`url` must be like http://prometheus.monitoring:9090")
        if self.ca_file and url.scheme != "https":
            raise ValueError("caFile needs a `url` that starts with https://")
        if self.window_seconds < 1:
            raise ValueError(f"`window` must be at least 1s, not {self.window}")
        for resource, query in (*self.node_queries.items(), *self.pod_queries.items()):
            if not query.strip():
                raise ValueError(f"the query for {resource} is empty")

    @property
    def window_seconds(self) -> int:
        return int(parse_duration(self.window))

    @property
    def for_nodes(self) -> Mapping[str, str]:
        busy = f'node_cpu_seconds_total{{mode!~"idle|iowait|steal"}}[{self.window_seconds}s]'
        return {
            CPU: f"sum without (cpu, mode) (rate({busy}))",
            MEMORY: "node_memory_MemTotal_bytes - node_memory_MemAvailable_bytes",
            **self.node_queries,
        }

    @property
    def for_pods(self) -> Mapping[str, str]:
        busy = f"container_cpu_usage_seconds_total{_CONTAINERS}[{self.window_seconds}s]"
        return {
            CPU: _by_pod(f"rate({busy})"),
            MEMORY: _by_pod(f"container_memory_working_set_bytes{_CONTAINERS}"),
            **self.pod_queries,
        }
