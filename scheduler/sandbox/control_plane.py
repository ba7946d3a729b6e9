"""The sandbox itself: etcd and the API server, their credentials, and what runs beside them."""

import json
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from scheduler.sandbox import binaries, transport
from scheduler.sandbox.api import Api, Object
from scheduler.sandbox.etcd import CLIENT_URL, Etcd, Snapshot
from scheduler.sandbox.kubelet import Kubelet
from scheduler.sandbox.ports import HOST
from scheduler.sandbox.processes import Argv, Process, Supervisor

if TYPE_CHECKING:
    from scheduler.sandbox.certificates import KeyPair

_CONFIG_HEADER = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
}

DEVICE_GATES = (
    "DRAConsumableCapacity",
    "DRADeviceBindingConditions",
    "DRADeviceTaints",
    "DRAExtendedResource",
    "DRAPartitionableDevices",
)
"""The feature gates for devices that are off in Kubernetes 1.34 and on from 1.36."""


class Sandbox:
    """A control plane that runs for the length of a `with` block, and leaves nothing behind."""

    directory: Path
    url: str
    ca_file: Path
    token: str
    """An administrator's bearer token, which `kubeconfig` and `api` use."""
    kubeconfig: Path
    api: Api
    etcd: Etcd
    _api_server: Process

    def __init__(self, feature_gates: Sequence[str] = ()) -> None:
        self.feature_gates = tuple(feature_gates)
        """Turned on in the API server, kube-scheduler and the controller manager."""

    def __enter__(self) -> Self:
        binaries.require("cryptography")
        self._supervisor = Supervisor()
        try:
            self._start()
        except BaseException:
            self._supervisor.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._supervisor.close()
        self.api.close()

    @property
    def processes(self) -> Sequence[Process]:
        """Every program that was started here, ended or not."""
        return self._supervisor.processes

    def binary(self, name: str) -> Path:
        """The path of kubectl, etcdctl or another of the control plane's programs."""
        return binaries.find(self._binaries, name)

    def stop_api_server(self) -> None:
        """Kill it: after SIGTERM it would go on serving open watches for a minute."""
        self._api_server.kill()

    def start_api_server(self) -> None:
        """Start it again on the same port and etcd. A watch from an earlier version gets 410."""
        if self._api_server.exit_code is None:
            return
        self.etcd.advance()
        self._api_server = self._launch_api_server(int(self.url.rpartition(":")[2]))
        self._api_server.wait_ready(self._is_ready)

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    @contextmanager
    def scratch(self, snapshot: Snapshot | None = None) -> Iterator[Self]:
        """Afterwards, end the programs that the block started and undo all its writes.

        They are undone in etcd, so no finalizer, grace period or webhook can hold anything back.
        A caller that returns to one state many times can pass its snapshot.
        """
        earlier = len(self.processes)
        snapshot = snapshot or self.etcd.snapshot()
        try:
            yield self
        finally:
            for process in self.processes[earlier:]:
                if process not in (self._api_server, self.etcd.process):
                    process.kill()
            self.etcd.start()
            self._roll_back(snapshot)
            self.start_api_server()
            self.api.close()

    def service_account_token(self, namespace: str, name: str) -> str:
        """A new token for a ServiceAccount, which is created if it is missing."""
        metadata = {"namespace": namespace, "name": name}
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
        path = self.api.path(account)
        if not self.api.list(path.rpartition("/")[0], fieldSelector=f"metadata.name={name}"):
            self.api.create(account)
        return str(self.api.request("POST", f"{path}/token", {"spec": {}})["status"]["token"])

    def client_certificate(self, user: str, groups: Sequence[str] = ()) -> "KeyPair":
        return self._authority.client(self._supervisor.new_path("client", ""), user, groups)

    def write_kubeconfig(
        self, path: Path, *, token: str | None = None, server: str | None = None
    ) -> Path:
        """Write the administrator's kubeconfig, or one for another token or address."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        user = {"token": self.token if token is None else token}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def run(self, name: str, argv: Argv, env: Mapping[str, str] | None = None) -> Process:
        """Start a program that ends with the sandbox at the latest. `env` adds to ours."""
        return self._supervisor.run(name, argv, env)

    def berth(
        self, config: Object | None = None, *args: str, env: Mapping[str, str] | None = None
    ) -> Process:
        """Run Berth until it is ready. A config may leave out its apiVersion and kind."""
        argv = [sys.executable, "-m", "scheduler", "run", "--kubeconfig", str(self.kubeconfig)]
        if config is not None:
            argv += ["--config", str(self._write_config("berth", config))]

        def launch(port: int) -> Process:
            process = self.run("berth", [*argv, "--listen", f"{HOST}:{port}", *args], env)
            process.url = f"http://{HOST}:{port}"
            return process

        return self._supervisor.serve(launch, self._is_ready)

    def kube_scheduler(self, config: Object | None = None, verbosity: int = 0) -> Process:
        """Run the real kube-scheduler until it is ready; by default, without leader election."""
        config = {"leaderElection": {"leaderElect": False}, **(config or {})}
        connection = {"kubeconfig": str(self.kubeconfig), **config.get("clientConnection", {})}
        path = self._write_config("kube-scheduler", {**config, "clientConnection": connection})
        return self._component("kube-scheduler", f"--config={path}", f"--v={verbosity}")

    def controller_manager(self, controllers: Sequence[str]) -> Process:
        """Run the named controllers. All of them would soon mark these nodes unreachable."""
        return self._component(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            f"--flex-volume-plugin-dir={self.directory / 'flex-volumes'}",  # which it creates
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        )

    def kubelet(self) -> Kubelet:
        """Play the kubelet's part on every node, for the length of a `with` block."""
        return Kubelet(self.api)

    def _start(self) -> None:
        from scheduler.sandbox import certificates  # the image lacks cryptography

        self.directory = self._supervisor.directory
        self._binaries = binaries.provide(self._supervisor)
        self.ca_file = self.directory / "ca.crt"
        self._authority = certificates.Authority(self.ca_file)
        self._serving = self._authority.serving(self.directory / "serving")
        self._tls = transport.trusting(self.ca_file)
        certificates.write_key(self.directory / "service-accounts.key")
        self.token = secrets.token_hex(16)
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")

        self.etcd = Etcd(self._supervisor, self._binaries)
        self._api_server = self._supervisor.serve(self._launch_api_server, self._is_ready)
        self.url = self._api_server.url
        self.kubeconfig = self.write_kubeconfig(self.directory / "kubeconfig")
        self.api = Api(self.url, self._tls, self.token)
        self._api_server.wait_ready(lambda _: self._has_default_namespace())

    def _roll_back(self, snapshot: Snapshot) -> None:
        """Undo all writes, and repeat until no request of a killed client is still in flight."""

        def is_clean(_: Process) -> bool:
            if self.api.requests_in_flight():
                return False
            self.etcd.roll_back(snapshot)
            return not (self.api.requests_in_flight() or self.etcd.has_more_than(snapshot))

        if self._api_server.exit_code is None:
            self._api_server.wait_ready(is_clean)
        else:
            self.etcd.roll_back(snapshot)

    def _has_default_namespace(self) -> bool:
        return bool(self.api.list("/api/v1/namespaces", fieldSelector="metadata.name=default"))

    def _launch_api_server(self, port: int) -> Process:
        # With this gate, kube-scheduler does not start until it can list DeviceTaintRules.
        has_taint_rules = "DRADeviceTaints" in self.feature_gates
        return self._launch(
            "kube-apiserver",
            port,
            *(["--runtime-config=resource.k8s.io/v1alpha3=true"] if has_taint_rules else []),
            f"--etcd-servers={CLIENT_URL}",
            f"--advertise-address={HOST}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            f"--client-ca-file={self.ca_file}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            f"--service-account-key-file={self.directory / 'service-accounts.key'}",
            f"--service-account-signing-key-file={self.directory / 'service-accounts.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--allow-privileged",
            # Each of these waits for a controller that does not run here.
            "--disable-admission-plugins="
            "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
        )

    def _component(self, name: str, *flags: str) -> Process:
        open_paths = "--authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics"
        return self._supervisor.serve(
            lambda port: self._launch(name, port, open_paths, *flags), self._is_component_ready
        )

    def _launch(self, name: str, port: int, *flags: str) -> Process:
        serving = [
            f"--bind-address={HOST}",
            f"--secure-port={port}",
            f"--tls-cert-file={self._serving.certificate}",
            f"--tls-private-key-file={self._serving.key}",
        ]
        gates = [f"--feature-gates={gate}=true" for gate in self.feature_gates]
        argv: Argv = [self.binary(name), *serving, *gates, *flags]
        process = self._supervisor.run(name, argv, cwd=self.directory)  # where etcd's socket is
        process.url = f"https://{HOST}:{port}"
        return process

    def _is_ready(self, server: Process) -> bool:
        return transport.probe(server.url, "/readyz", self._tls) == 200

    def _is_component_ready(self, server: Process) -> bool:
        status = transport.probe(server.url, "/readyz", self._tls)
        if status == 404:  # kube-controller-manager, and kube-scheduler before 1.31
            status = transport.probe(server.url, "/healthz", self._tls)
        return status == 200

    def _write_config(self, name: str, config: Object) -> Path:
        path = self._supervisor.new_path(name, ".json")
        path.write_text(json.dumps(_CONFIG_HEADER | config, indent=2))
        return path
