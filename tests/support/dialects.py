"""The same gang in each dialect, in the shapes that the projects' own controllers write."""

import json

from scheduler.sandbox.manifests import pod

VOLCANO, KAI = "scheduling.volcano.sh/v1beta1", "scheduling.run.ai/v2alpha2"
JOB_SETS, LWS = "jobset.x-k8s.io/v1alpha2", "leaderworkerset.x-k8s.io/v1"
ONE_ANNOTATION = {"scheduler.berth/gang": "true"}


def resource(api_version, kind, name, spec, **metadata):
    metadata = {"name": name, "namespace": "default", **metadata}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def reference(owner):
    """A value for `ownerReferences`. The owner needs a UID."""
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [
        {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "controller": True}
    ]


def copies(name, indexes, owner=None, **fields):
    """Pods named like `name-0`. `indexes` may be a count."""
    indexes = range(indexes) if isinstance(indexes, int) else indexes
    pods = [pod(f"{name}-{index}", **fields) for index in indexes]
    for each in pods if owner else ():
        each["metadata"]["ownerReferences"] = reference(owner)
    return pods


def template(annotations=ONE_ANNOTATION, **fields):
    spec = pod("", restartPolicy="Never", **fields)["spec"]
    return {"metadata": {"annotations": annotations}, "spec": spec}


def volcano_pods(name, task, indexes, **fields):
    annotations = {"scheduling.k8s.io/group-name": name, "volcano.sh/task-spec": task}
    return copies(f"{name}-{task}", indexes, annotations=annotations, **fields)


def task_groups(**minimums):
    groups = [{"name": k, "minMember": n, "minResource": {"cpu": 4}} for k, n in minimums.items()]
    return {"yunikorn.apache.org/task-groups": json.dumps(groups)}


def replicated_job(name, replicas, parallelism, annotations=ONE_ANNOTATION, **fields):
    spec = {"parallelism": parallelism, "completions": parallelism}
    job = {"spec": spec | {"template": template(annotations)}}
    return {"name": name, "replicas": replicas, "template": job, **fields}


def job_set_labels(name, part, restarts=0):
    labels = {"jobset-name": name, "replicatedjob-name": part, "restart-attempt": str(restarts)}
    return {f"jobset.sigs.k8s.io/{key}": value for key, value in labels.items()}


def job_set_pods(name, part, indexes, restarts=0, annotations=ONE_ANNOTATION, **fields):
    labels = job_set_labels(name, part, restarts)
    return copies(f"{name}-{part}", indexes, labels=labels, annotations=annotations, **fields)


def lws_pods(name, group, size, revision="a", **fields):
    """The leader comes first."""
    annotations = {**ONE_ANNOTATION, "leaderworkerset.sigs.k8s.io/size": str(size)}
    shared = {"name": name, "group-index": group, "template-revision-hash": revision}

    def labels(index):
        own = shared | {"worker-index": index}
        return {f"leaderworkerset.sigs.k8s.io/{key}": str(value) for key, value in own.items()}

    return [
        pod(f"{name}-{group}-{index}", labels=labels(index), annotations=annotations, **fields)
        for index in range(size)
    ]


# Each of these returns a gang's other objects, and its pods.


def volcano(name, size, spec=None, **fields):
    group = resource(VOLCANO, "PodGroup", name, {"minMember": size, **(spec or {})})
    return [group], volcano_pods(name, "worker", size, **fields)


def kai(name, size, spec=None, **fields):
    group = resource(KAI, "PodGroup", name, {"minMember": size, "queue": "a", **(spec or {})})
    marks = {"labels": {"kai.scheduler/queue": "a"}, "annotations": {"pod-group-name": name}}
    return [group], copies(f"{name}-kai", size, **marks, **fields)


def native(name, size, spec=None, version="v1beta1", **fields):
    spec = {"schedulingPolicy": {"gang": {"minCount": size}}, **(spec or {})}
    group = resource(f"scheduling.k8s.io/{version}", "PodGroup", name, spec)
    return [group], copies(f"{name}-native", size, schedulingGroup={"podGroupName": name}, **fields)


def yunikorn(name, size, **fields):
    annotations = {"yunikorn.apache.org/task-group-name": "w", **task_groups(w=size)}
    marks = {"labels": {"applicationId": name}, "annotations": annotations}
    return [], copies(f"{name}-yunikorn", size, **marks, **fields)


def kueue(name, size, annotations=None, **fields):
    labels = {"kueue.x-k8s.io/pod-group-name": name}
    annotations = {"kueue.x-k8s.io/pod-group-total-count": str(size), **(annotations or {})}
    return [], copies(f"{name}-kueue", size, labels=labels, annotations=annotations, **fields)


def job(name, size, spec=None, **fields):
    spec = {"parallelism": size, "completions": size, "template": template(), **(spec or {})}
    owner = resource("batch/v1", "Job", name, spec, uid=f"job-{name}")
    return [owner], copies(f"{name}-job", size, owner, annotations=ONE_ANNOTATION, **fields)


def job_set(name, size, **fields):
    parts = [replicated_job("driver", 1, 1), replicated_job("workers", size - 1, 1)]
    driver = job_set_pods(name, "driver", 1, **fields)
    workers = job_set_pods(name, "workers", size - 1, **fields)
    return [resource(JOB_SETS, "JobSet", name, {"replicatedJobs": parts})], driver + workers


def lws(name, size, spec=None, **fields):
    spec = {"leaderWorkerTemplate": {"size": size, "workerTemplate": template()}, **(spec or {})}
    return [resource(LWS, "LeaderWorkerSet", name, spec)], lws_pods(name, 0, size, **fields)
