"""The recipes of docs/recipes.md."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from examples.recipes.locality import NearData
from examples.recipes.prices import Cheapest
from scheduler.sdk.testing import Cluster, node, pod

ZONES = {"images & text": {"west": 20, "east": 80}}


def test_the_cheapest_node_wins_and_a_new_price_counts_at_once():
    nodes = [node(each, labels={"node.kubernetes.io/instance-type": each}) for each in "abc"]
    metadata = {"name": "node-prices", "namespace": "berth-system"}
    prices = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    with Cluster(*nodes, plugins=[Cheapest]) as cluster:
        assert cluster.decide(pod("p")).scores_of("Cheapest") == {"a": 0, "b": 0, "c": 0}
        cluster.add({**prices, "data": {"a": "0.50", "b": "2"}})
        assert cluster.decide(pod("p")).scores_of("Cheapest") == {"a": 100, "b": 25, "c": 0}
        cluster.patch(prices, {"data": {"b": "0.25"}})
        cluster.add(pod("p"))
        assert cluster.node_of("p") == "b"


class Catalog(BaseHTTPRequestHandler):
    def do_GET(self):
        zones = ZONES.get(parse_qs(urlsplit(self.path).query)["dataset"][0])
        self.send_response(200 if zones else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(zones).encode())


@pytest.fixture
def catalog():
    with HTTPServer(("127.0.0.1", 0), Catalog) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/zones"
        server.shutdown()


def test_a_pod_goes_to_its_data_and_an_unknown_data_set_costs_only_its_own_pod(catalog):
    nodes = [node(each, labels={"topology.kubernetes.io/zone": each}) for each in ("west", "east")]
    wanting = [
        pod(name, annotations={"example.com/dataset": dataset})
        for name, dataset in [("near", "images & text"), ("lost", "unknown")]
    ]
    args = {"NearData": {"url": catalog}}
    with Cluster(*nodes, *wanting, pod("plain"), plugins=[NearData], args=args) as cluster:
        session = cluster.plugin(NearData)._session
        assert cluster.node_of("near") == "east"
        assert cluster.node_of("plain")
        assert 'Prefetch plugin "NearData": ClientResponseError: 404' in cluster.why_pending("lost")
    assert session.closed
