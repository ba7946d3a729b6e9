"""Describes the fields of `-o json` for `--help`. Tests compare the names with the structs."""

from typing import Final

OF_EXPLAIN: Final = {
    "namespace, name": "The pod that the answer is about.",
    "state": "bound, fits or pending. A pod that its own scheduler rejects, or that has no "
    "scheduler, is pending even if it fits a node.",
    "headline": "The first line of the answer.",
    "missing": "What the answer does not know. Trust the answer only if this list is empty.",
    "node": "The node that the pod is on, or would go to.",
    "source": "recorded if the scores come from the pod's annotations, and otherwise computed.",
    "configuration": "Which configuration was used.",
    "message, condition": "The message and the reason that a scheduling attempt would report now.",
    "reported": "The message that the pod's own scheduler last wrote.",
    "served": "Whether a Berth serves the pod's schedulerName, going by the Leases in kube-public. "
    "It is null if that is unknown, or if another scheduler may serve the name.",
    "waiting": "Whether the pod has a node, and waits in Permit or PreBind.",
    "workload": "For TYPE/NAME: its `name`, and how many of its pods are `bound` and `pending`.",
    "peers": "For a gang or a workload: the `gang`, how many `pods` were tried, and how many were "
    "`fitting`.",
    "reservation": "The Reservation whose capacity the pod uses.",
    "causes": "Sentences about what stops the pod on all nodes.",
    "fragmented": "The resources of which enough is free in total, but on no single node.",
    "feasible": "How many nodes fit.",
    "ranking": "The best nodes. Each has `node` and `total`. By plugin, it has the points by which "
    "it is `behind` and, if they are known, its `scores`.",
    "rejections": "Groups of rejected `nodes`, with their `reasons`. Each of those has `plugin` "
    "and `reason`.",
    "nearest": "The nodes that come closest. Each has `node`, `details` in words, the `pods` in "
    "the way, and what it `lacks`, in millicores, bytes or units.",
    "held": "Capacity that the pod would fit, but that is set aside for a nominated pod, a gang or "
    "a Reservation: for which `owner`, on which `nodes` and `until` when.",
    "terminating": "Each `pod` in the way that is being deleted, with its `node`. Its grace period "
    "ends at `due`, and it counts as `stuck` 30 seconds later.",
    "preemptions": "For each `node`, the `pods` that would be evicted.",
    "suggestions": "Up to three ways to let the pod run. Each has its `changes` in words, a JSON "
    "`patch` for the pod, the nodes to `uncordon`, and a `node` that then fits.",
    "notes": "Everything in missing, and other remarks.",
}

OF_SIMULATE: Final = {
    "placed": "Each placed pod's `namespace`, `name`, `node`, `workload` and `devices` (as "
    "driver/pool/device). A pod that is annotated scheduler.berth/explain=full also has its whole "
    "record in `annotations`.",
    "pending": "Each pending pod's `namespace`, `name`, `workload`, `reason` and `annotations`.",
    "preempted": "Each evicted pod's `namespace`, `name` and `node`, and the pod `by` which it was "
    "preempted. There is a `reason` unless the cause was priority alone.",
    "nodes, emptyNodes": "How many nodes are not cordoned, and how many of those run only "
    "DaemonSet and static pods.",
    "resources": "For each resource, what is `allocatable` on those nodes, and what pods request "
    "`before` and `after`. CPU is in millicores, and the rest in bytes or units.",
    "strandedGpus": "The `count` of free GPUs, by `node` and `resource`, on nodes that fit no "
    "pending GPU pod. If no such pod is pending, the placed GPU pods are the measure. Device "
    "selectors are not considered.",
    "skipped": "How many objects of each kind were skipped because no plugin reads them.",
    "notes": "Sentences about what was assumed or left out.",
    "leftOut": "Each `subject` that could not be simulated, with the `reason`. The field `what` is "
    "pods (a workload's pods), kind (a kind that the snapshot lacks), object (an unusable object), "
    "data (something that the files may lack) or plugin (work that did not run). Only pods and "
    "kind lead to exit code 4.",
    "devices": "For each driver, how many devices are `allocatable`, and how many are in use "
    "`before` and `after`. A partly allocated device counts as in use.",
    "quotas": "For each quota (`namespace`, `name`) and `resource`: the `guarantee`, the `limit`, "
    "and the use `before` and `after`.",
    "fit": "With --fit: the workload's `name`, the `count` of copies that fit, and the `reason` "
    "why no more do. A copy of several pods also has `podsEach`.",
    "moved": "With --compare: each pod that the configurations place differently, with its "
    "`namespace`, `name` and `workload`, its `first` and `second` node, and the `reason`.",
    "compared": "With --compare: all these fields, for the second configuration.",
}
