"""Prefers the zones that hold most of a pod's data set, according to a service."""

from functools import cached_property

from aiohttp import ClientSession

from scheduler.sdk import Args, Cycle, Node, Plugin, Pod, depends_on, hook


class NearDataArgs(Args, frozen=True):
    url: str = "http://catalog.data.svc/zones"


class NearData(Plugin):
    args: NearDataArgs

    @cached_property
    def _session(self) -> ClientSession:
        return ClientSession(raise_for_status=True)

    @hook
    def prefetch_key(self, pod: Pod) -> str | None:
        return pod.annotations.get("example.com/dataset")

    @hook
    async def prefetch(self, key: str) -> object:
        """The service gives the percentage of the data in each zone, as in {"zone-a": 80}."""
        async with self._session.get(self.args.url, params={"dataset": key}) as reply:
            return await reply.json()

    @depends_on("prefetched", "node")
    def score(self, cycle: Cycle, node: Node) -> int:
        percentages = cycle.prefetched(self) or {}
        return int(percentages.get(node.labels.get("topology.kubernetes.io/zone"), 0))

    @hook
    async def close(self) -> None:
        await self._session.close()
