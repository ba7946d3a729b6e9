"""Running `berth simulate` and its parts on manifests."""

import importlib
import json

from scheduler.offline.admission.inventory import Inventory
from scheduler.offline.inputs.entry import Entry, Inputs, Origin
from scheduler.offline.kinds import watched_by
from scheduler.offline.simulation.fit import Sample
from scheduler.offline.simulation.simulation import simulate
from scheduler.sandbox.manifests import pod
from tests.support.commands import berth
from tests.support.harness import configuration

COMMAND = importlib.import_module("scheduler.cli.simulate")  # the package has the function


def report_of(*args, stdin=None):
    result = berth("simulate", "-o", "json", *args, stdin=stdin)
    assert result.exit_code in (0, 3, 4), result.output
    return json.loads(result.stdout)


def entry(manifest):
    return Entry(manifest, Origin("test"))


def inventory_of(*manifests):
    return Inventory(Inputs(list(map(entry, manifests))), watched_by(configuration().settings))


def simulated(*manifests, plugins=(), fit=()):
    """`fit` is the content of the file of `--fit`."""
    settings = configuration(plugins).settings
    inventory = Inventory(Inputs(list(map(entry, manifests))), watched_by(settings))
    sample = Sample(Inputs(list(map(entry, fit))), inventory) if fit else None
    return simulate(inventory, settings, fit=sample)


def workload(kind, name, template=None, **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": (template or pod(name, cpu=1))["spec"]}
    selector = {} if kind == "Job" else {"selector": {"matchLabels": labels}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default"},
        "spec": {**selector, "template": template, **spec},
    }


def manifest(api_version, kind, name, metadata=(), **fields):
    metadata = {"name": name, **dict(metadata)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
