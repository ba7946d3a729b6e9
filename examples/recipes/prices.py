"""Prefers cheap nodes, by the hourly price of each instance type in a ConfigMap."""

from scheduler.sdk import Cycle, Kind, Node, Object, Plugin, decoder_for, depends_on


class ConfigMap(Object, frozen=True):
    data: dict[str, str] | None = None


PRICES = Kind(
    "v1",
    "ConfigMap",
    "configmaps",
    decoder_for(ConfigMap),
    field_selector="metadata.namespace=berth-system,metadata.name=node-prices",
)


class Cheapest(Plugin):
    watches = (PRICES,)

    @depends_on("node", PRICES)
    def score(self, cycle: Cycle, node: Node) -> int:
        found = cycle.view.get(PRICES, "node-prices", "berth-system")
        prices = {name: float(text) for name, text in ((found and found.data) or {}).items()}
        price = prices.get(node.labels.get("node.kubernetes.io/instance-type", ""))
        if price is None:
            return 0
        return round(100 * min(prices.values()) / price) if price else 100
