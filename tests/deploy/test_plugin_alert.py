"""When `BerthPluginFailsEveryPod` fires: Prometheus evaluates it on series from virtual time.

The sandbox has no promtool, so the series are scraped with their timestamps, and `for` is applied
here to the expression's value at every second.
"""

import asyncio
import json
import threading
import time
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import product
from urllib.parse import urlencode

import pytest
import yaml

from scheduler.sandbox import binaries, transport
from scheduler.sandbox.ports import HOST
from scheduler.sandbox.processes import Supervisor
from scheduler.sdk import hook, parse_duration
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.helm import ROOT
from tests.support.plugins import plugin
from tests.support.waiting import wait_until

RULES = yaml.safe_load((ROOT / "charts/berth/files/alerts.yaml").read_text())
[RULE] = [each for each in RULES if each["alert"] == "BerthPluginFailsEveryPod"]
ONSET, END = 120, 480
SCRAPES = [(every, first) for every in (10, 15, 30) for first in range(0, every, 4)]


async def raises():
    raise ConnectionError


async def hangs():
    await asyncio.Event().wait()


FAULTS = {"raises": (raises, END), "hangs": (hangs, END), "blips": (raises, 5)}
"""What the service does from the onset, and for how many seconds."""


def counters(fault, seconds):
    """The errors and the binds at each second. Pods come until the onset, and then one more."""
    found = []

    def prefetch(key):
        return fault() if ONSET <= len(found) < ONSET + seconds else None

    asking = plugin(prefetch_key=hook(lambda pod: "key"), prefetch=hook(prefetch))
    errors = {"extension_point": "Prefetch", "plugin": "Custom", "profile": "berth"}
    binds = {"profile": "berth", "result": "scheduled"}
    with Cluster(node("a"), plugins=[asking]) as cluster:
        for second in range(END):
            if second <= ONSET and second % 10 in (9, ONSET - second):
                cluster.add(pod(f"p{second}"))
            found.append(
                {
                    "berth_plugin_errors_total": cluster.metric(
                        "berth_plugin_errors_total", **errors
                    ),
                    "scheduler_schedule_attempts_total": cluster.metric(
                        "scheduler_schedule_attempts_total", **binds
                    ),
                }
            )
            cluster.advance(1)
    return found


def exposition(start):
    """Each fault and each rhythm of scrapes is a profile of its own."""
    for name, fault in FAULTS.items():
        values = counters(*fault)
        for (every, first), metric in product(SCRAPES, values[0]):
            labels = f'job="berth",profile="{name} {every} {first}",plugin="Custom"'
            for second in range(first, END, every):
                value, at = values[second][metric] or 0, (start + second) * 1000 + 500
                yield f'{metric}{{{labels},result="scheduled"}} {value} {at}\n'


@pytest.fixture(scope="module")
def holds_at():
    """By profile, the seconds at which the alert's expression holds."""
    start = int(time.time()) - END
    body = "".join(exposition(start)).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer((HOST, 0), Handler) as server, ExitStack() as stack:
        # A scrape may miss its timeout of a second. Prometheus ignores repeated samples.
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(server.shutdown)
        supervisor = stack.enter_context(closing(Supervisor()))
        target = {"targets": [f"{HOST}:{server.server_port}"]}
        job = {"job_name": "berth", "scrape_interval": "1s", "static_configs": [target]}
        folder, address = supervisor.directory, f"{HOST}:{supervisor.ports.claim()}"
        (folder / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
        flags = [f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/data"]
        argv = [binaries.tool("prometheus"), *flags, f"--web.listen-address={address}"]
        process = supervisor.run("prometheus", argv)
        process.wait_ready(lambda _: transport.probe(f"http://{address}", "/-/ready") == 200)

        def query(text):
            span = urlencode({"query": text, "start": start, "end": start + END - 1, "step": 1})
            with closing(transport.connect(f"http://{address}")) as connection:
                connection.request("GET", f"/api/v1/query_range?{span}")
                return json.load(connection.getresponse())["data"]["result"]

        wait_until(lambda: query("berth_plugin_errors_total"), "the scrape", 90)
        result = query(RULE["expr"].replace("$release", 'job="berth"'))
    return {each["metric"]["profile"]: {at - start for at, _ in each["values"]} for each in result}


def firings(holds_at, fault):
    """For each rhythm of scrapes and of evaluations, the seconds at which the alert is firing."""
    wait = parse_duration(RULE["for"])
    for (every, first), (period, offset) in product(SCRAPES, SCRAPES):
        holds, since, firing = holds_at.get(f"{fault} {every} {first}", ()), None, []
        for second in range(offset, END, period):
            since = (since or second) if second in holds else None
            firing += [second] if since and second - since >= wait else []
        yield firing, period


@pytest.mark.parametrize("fault", ["raises", "hangs"])
def test_it_fires_within_two_minutes_and_keeps_firing(holds_at, fault):
    for firing, period in firings(holds_at, fault):
        assert firing
        assert ONSET < firing[0] <= ONSET + 120
        assert firing == list(range(firing[0], END, period))


def test_a_fault_of_a_few_seconds_does_not_fire_it(holds_at):
    assert not any(firing for firing, _ in firings(holds_at, "blips"))
