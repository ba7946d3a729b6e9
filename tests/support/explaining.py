"""Running `berth explain` and its parts on manifests."""

import asyncio
import copy
import importlib
import json
import time

from scheduler.offline.diagnosis.cluster import Cluster, as_pod
from scheduler.offline.diagnosis.inquiry import Inquiry
from scheduler.offline.diagnosis.trials import ExternalAccess
from scheduler.offline.kinds import watched_by
from scheduler.sandbox.manifests import pod
from tests.support.commands import berth
from tests.support.harness import configuration, merged

COMMAND = importlib.import_module("scheduler.cli.explain")  # the package has the function


def explain(*args, stdin=None):
    return berth("explain", *args, stdin=stdin, env={"COLUMNS": "100"})


def answer_of(cluster, *args, stdin=None):
    result = explain("--kubeconfig", cluster.kubeconfig, "-o", "json", *args, stdin=stdin)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def stored(manifest):
    return merged(manifest, metadata={"uid": f"uid-{manifest['metadata']['name']}"})


def inquiry(*manifests, access=None, **options):
    settings, cluster = configuration(**options).settings, Cluster(time.time())
    for kind in watched_by(settings):
        own = [
            e for e in manifests if (e["apiVersion"], e["kind"]) == (kind.api_version, kind.name)
        ]
        is_for_finished = kind.field_selector and "!=Succeeded" not in kind.field_selector
        cluster.add(kind, [] if is_for_finished else [json.dumps(stored(e)).encode() for e in own])
    return Inquiry(cluster, settings, access or ExternalAccess())


def asked(pods, *manifests, **options):
    """The answer about a pending pod, or several, among these objects."""
    pods = [as_pod(stored(each)) for each in (pods if isinstance(pods, list) else [pods])]
    return asyncio.run(inquiry(*manifests, **options).about_pending(pods))


def patched(manifest, patch):
    """As much of JSON patch as suggestions use."""
    result = copy.deepcopy(manifest)
    for operation in patch:
        steps = operation["path"].split("/")[1:]
        *parents, last = (step.replace("~1", "/").replace("~0", "~") for step in steps)
        holder = result
        for step in parents:
            holder = holder[int(step) if isinstance(holder, list) else step]
        if operation["op"] == "remove":
            del holder[last]
        elif last == "-":
            holder.append(operation["value"])
        else:
            holder[int(last) if isinstance(holder, list) else last] = operation["value"]
    return result


def gang(size, minimum, name="job", prefix="m", **fields):
    terms = {"name": name, "min-available": str(minimum)}
    annotations = {f"gang.scheduling.koordinator.sh/{key}": value for key, value in terms.items()}
    return [pod(f"{prefix}{n}", annotations=annotations, **fields) for n in range(size)]
