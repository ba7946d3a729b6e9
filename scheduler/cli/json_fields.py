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
    "workload": "For TYPE/NAME: its name, and how many of its pods are bound and pending.",
    "peers": "For a gang or a workload: how many pods were tried, and how many of them fit.",
    "reservation": "The Reservation whose capacity the pod uses.",
    "causes": "Sentences about what stops the pod on all nodes.",
    "fragmented": "The resources of which enough is free in total, but on no single node.",
    "feasible": "How many nodes fit.",
    "ranking": "The best nodes, with their scores by plugin.",
    "rejections": "The rejected nodes, grouped by their reasons.",
    "nearest": "The nodes that come closest, with the pods in the way and what each node lacks, in "
    "millicores, bytes or units.",
    "held": "Capacity that the pod would fit, but that is set aside for a nominated pod, a gang or "
    "a Reservation: for whom, on which nodes and until when.",
    "terminating": "The pods in the way that are being deleted. A pod counts as stuck 30 seconds "
    "after its grace period.",
    "preemptions": "The pods that would be evicted, by node.",
    "suggestions": "Up to three ways to let the pod run. Each has its changes in words, a JSON "
    "patch for the pod, the nodes to uncordon, and a node that then fits.",
    "notes": "Everything in missing, and other remarks.",
}

OF_SIMULATE: Final = {
    "placed": "Each placed pod, with its node, workload and devices (as driver/pool/device). A pod "
    "with the annotation scheduler.berth/explain=full also has its whole record.",
    "pending": "Each pending pod, with the reason.",
    "preempted": "Each evicted pod, with its node and the pod that preempted it.",
    "nodes, emptyNodes": "How many nodes are not cordoned, and how many of those run only "
    "DaemonSet and static pods.",
    "resources": "For each resource, what those nodes have, and what pods request before and "
    "after. CPU is in millicores, and the rest in bytes or units.",
    "strandedGpus": "The free GPUs on nodes that fit no pending GPU pod. If no such pod is "
    "pending, the placed GPU pods are the measure. Device selectors are not considered.",
    "skipped": "How many objects of each kind were skipped because no plugin reads them.",
    "notes": "Sentences about what was assumed or left out.",
    "leftOut": "What could not be simulated. The field `what` is pods (a workload's pods), kind (a "
    "kind that the snapshot lacks), object (an unusable object), data (something that the files "
    "may lack) or plugin (work that did not run). Only pods and kind lead to exit code 4.",
    "devices": "For each driver, its devices, and how many are in use before and after. A partly "
    "allocated device counts as in use.",
    "quotas": "For each quota and resource, the guarantee, the limit and the use before and after.",
    "fit": "With --fit: how many copies fit, and why no more do.",
    "moved": "With --compare: each pod that the configurations place differently, and the reason.",
    "compared": "With --compare: all these fields, for the second configuration.",
}
