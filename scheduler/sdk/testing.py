"""Tests of plugins with the real engine, in memory and on virtual time.

with Cluster(node("a"), node("b"), plugins=[MyPlugin]) as cluster:
    assert cluster.decide(pod("p", cpu=1)).node_name == "b"
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Final, Self, TypeVar

import msgspec

from scheduler import config
from scheduler.config.errors import ConfigError, choices, show
from scheduler.offline.run import OfflineRun
from scheduler.offline.store import Key, Manifest
from scheduler.plugins import BUILT_IN
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import PODS, Decision, Plugin, View

__all__ = ["Cluster", "node", "pod"]

P = TypeVar("P", bound=Plugin)

_EPOCH: Final = datetime(2030, 1, 7, 8, tzinfo=UTC).timestamp()


class Cluster:
    """The real engine in memory, for use in a `with` block.

    It runs the default profile with your plugins added, and each call returns once the engine is
    idle. Use it from plain test functions, not from `async def` ones.

    There is no API server. Nothing is validated or defaulted, so give a pod a `priority` and not a
    class name. A deleted pod is gone at once. `handle.request` can create, read, patch and delete
    single objects of watched and controlled kinds.

    Time is virtual, and stands still while a hook awaits a socket, a child process or
    `asyncio.to_thread`. Threads that a library starts by itself are not noticed. A real call that
    hangs takes the hook's timeout in real seconds, so to test a hang, await an `asyncio.Event` and
    call `advance`.
    """

    def __init__(
        self,
        *manifests: Manifest,
        plugins: Sequence[type[Plugin] | str] = (),
        transformers: Sequence[type[Plugin]] = (),
        args: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        """Adds plugins, which may be names of built-in ones.

        `transformers` are the global transformers. `args` are by plugin name, as in a
        configuration.
        """
        args = dict(args or {})
        names = [each if isinstance(each, str) else each.name for each in plugins]
        classes = [each for each in (*plugins, *transformers) if not isinstance(each, str)]
        shared = [{"name": each.name, "args": args.pop(each.name, None)} for each in transformers]
        profile = {
            "plugins": {"multiPoint": {"enabled": [{"name": name} for name in names]}},
            "pluginConfig": [{"name": name, "args": value} for name, value in args.items()],
        }
        known = {**BUILT_IN, **{each.name: each for each in classes}}
        for name in args.keys() - known.keys():
            raise ConfigError("args", f"unknown plugin {show(name)}{choices(name, known)}")
        settings = config.parse({"profiles": [profile]}, known, {"transformers": shared}).settings
        self._run = OfflineRun(settings, epoch=_EPOCH)
        for manifest in manifests:
            self._run.store.put(manifest)

    def __enter__(self) -> Self:
        try:
            self.restart()
        except BaseException:
            self._run.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        """Raises AssertionError if a rule has read more than its `@depends_on` names."""
        try:
            self._run.scheduler.check_rules()
        finally:
            self._run.close()

    # Acting

    def add(self, *manifests: Manifest) -> None:
        """Creates or replaces objects."""
        for manifest in manifests:
            self._run.store.put(manifest)
        self.advance(0)

    def patch(self, manifest: Manifest, changes: Mapping[str, Any]) -> None:
        """Applies a JSON merge patch."""
        self._run.store.patch(Key.of(manifest), changes)
        self.advance(0)

    def delete(self, *manifests: Manifest) -> None:
        """Deletes objects."""
        for manifest in manifests:
            self._run.store.delete(Key.of(manifest))
        self.advance(0)

    def advance(self, seconds: float) -> None:
        """Lets virtual time pass."""
        self._run.run_for(seconds)

    def restart(self) -> None:
        """Restarts as after a crash.

        The new plugin instances see only the stored objects.
        """
        self._run.start()
        self.advance(0)  # the cluster is read before `background` hooks start
        self._background = self._run.loop.create_task(self._run.scheduler.run_background())
        self.advance(0)

    def decide(self, manifest: Manifest) -> Decision:
        """Filters and scores a pod without creating it.

        It stops before PostFilter and Reserve.
        """
        metadata = {"uid": "undecided", **manifest["metadata"]}
        pending = PODS.decode(msgspec.json.encode({**manifest, "metadata": metadata}))
        if pending.scheduler_name not in self._run.scheduler.profiles:
            raise LookupError(f"pod {pending} asks for {pending.scheduler_name}, not for berth")
        self._run.scheduler.prefetcher.forget_answers()
        return self._run.loop.run_until_complete(self._run.scheduler.decide(pending))

    # Inspecting

    @property
    def now(self) -> float:
        """The virtual time."""
        return self._run.now()

    @property
    def view(self) -> View:
        """The scheduler's cache."""
        return self._run.scheduler.cache

    def plugin(self, plugin: type[P]) -> P:
        """The plugin's running instance.

        Its services can be called as plain methods.
        """
        for each in self._run.scheduler.plugins:
            if isinstance(each, plugin):
                return each
        raise LookupError(f"{plugin.name} is not enabled: pass it in `plugins`")

    def get(self, manifest: Manifest) -> Manifest | None:
        """The stored object."""
        return self._run.store.objects.get(Key.of(manifest))

    def node_of(self, name: str, namespace: str = "default") -> str | None:
        """The pod's node."""
        node_name: str | None = self._pod(name, namespace)["spec"].get("nodeName")
        return node_name

    def why_pending(self, name: str, namespace: str = "default") -> str | None:
        """The message in the pod's condition."""
        conditions = self._pod(name, namespace).get("status", {}).get("conditions", [])
        return next((c.get("message") for c in conditions if c["type"] == "PodScheduled"), None)

    def events(self, name: str) -> list[tuple[str, str]]:
        """The reason and note of each Event about an object."""
        return [(e.reason, e.note) for e in self._run.writer.events if e.regarding.name == name]

    def metric(self, name: str, **labels: str) -> float | None:
        """The value of one series.

        The labels must match exactly.
        """
        families = self._run.registry.restricted_registry([name]).collect()
        samples = (sample for family in families for sample in family.samples)
        return next((each.value for each in samples if each.labels == labels), None)

    def _pod(self, name: str, namespace: str) -> Manifest:
        if stored := self.get(pod(name, namespace=namespace)):
            return stored
        raise LookupError(f"there is no pod {namespace}/{name}: it was never added, or is gone")
