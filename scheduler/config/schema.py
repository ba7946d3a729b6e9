"""Declares the fields of both configuration documents. `None` means that a field is not set."""

from typing import Annotated, Any, ClassVar, Final

import msgspec
from msgspec import Meta, field

from scheduler.explain.keys import PREFIXES, Prefix

KUBE_API_VERSION: Final = "kubescheduler.config.k8s.io/v1"

Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Percent = Annotated[int, Meta(ge=0, le=100)]
Seconds = Annotated[int, Meta(ge=1)]
Duration = Any  # with `str`, a null would count as absent, but Go rejects a null duration


class Section(msgspec.Struct, frozen=True, rename="camel"):
    pass


class PluginEntry(Section, frozen=True):
    name: str = ""
    weight: Int32 = 0


class PluginSet(Section, frozen=True):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()

    def enabling(self, name: str) -> "PluginSet":
        return PluginSet((*self.enabled, PluginEntry(name)), self.disabled)


class Plugins(Section, frozen=True):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()
    placement_generate: PluginSet = PluginSet()
    placement_score: PluginSet = PluginSet()
    pod_group_post_filter: PluginSet = PluginSet()


class PluginConfig(Section, frozen=True):
    name: str = ""
    args: Any = None


class Profile(Section, frozen=True):
    scheduler_name: str | None = None
    percentage_of_nodes_to_score: Percent | None = None
    plugins: Plugins = Plugins()
    plugin_config: tuple[PluginConfig, ...] = ()


class ClientConnection(Section, frozen=True):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: Annotated[float, Meta(ge=-3.4e38, le=3.4e38)] = 0
    burst: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0


class LeaderElection(Section, frozen=True):
    leader_elect: bool = True
    lease_duration: Duration = "0s"
    renew_deadline: Duration = "0s"
    retry_period: Duration = "0s"
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class TlsConfig(Section, frozen=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: str = ""
    key_data: str = ""
    ca_data: str = ""


class ManagedResource(Section, frozen=True):
    name: str = ""
    ignored_by_scheduler: bool = False


class Extender(Section, frozen=True):
    url_prefix: str = ""
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: Int32 = 0
    enable_https: bool = field(default=False, name="enableHTTPS")
    tls_config: TlsConfig = TlsConfig()
    http_timeout: Duration = "0s"
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False


class KubeSchedulerConfiguration(Section, frozen=True):
    API_VERSION: ClassVar[str] = KUBE_API_VERSION

    parallelism: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    leader_election: LeaderElection | None = None
    client_connection: ClientConnection = ClientConnection()
    enable_profiling: bool | None = None
    enable_contention_profiling: bool | None = None
    percentage_of_nodes_to_score: Percent = 0
    pod_initial_backoff_seconds: Seconds = 1
    pod_max_backoff_seconds: Seconds = 10
    profiles: tuple[Profile, ...] = ()
    extenders: tuple[Extender, ...] = ()
    delay_cache_until_active: bool | None = None


class Annotations(Section, frozen=True):
    summary: bool = True
    full_for: tuple[str, ...] = ()
    prefix: Prefix = PREFIXES[0]


class BerthConfiguration(Section, frozen=True):
    API_VERSION: ClassVar[str] = "scheduler.berth/v1"

    replace_default_scheduler: bool = False
    plugin_sources: tuple[str, ...] = ()
    transformers: tuple[PluginConfig, ...] = ()
    annotations: Annotations = Annotations()
