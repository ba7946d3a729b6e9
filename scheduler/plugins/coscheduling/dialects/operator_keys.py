"""The labels and annotations that the JobSet and LeaderWorkerSet operators put on their pods.

The dialects read these keys, and `berth simulate` writes them on the pods that it creates.
"""

from typing import Final

JOB_SET: Final = "jobset.sigs.k8s.io/jobset-name"
JOB_SET_UID: Final = "jobset.sigs.k8s.io/jobset-uid"
JOB_SET_RESTARTS: Final = "jobset.sigs.k8s.io/restart-attempt"
JOB_SET_EXCLUSIVE: Final = "alpha.jobset.sigs.k8s.io/exclusive-topology"
JOB_SET_BY_NODE_SELECTOR: Final = "alpha.jobset.sigs.k8s.io/node-selector"
REPLICATED_JOB: Final = "jobset.sigs.k8s.io/replicatedjob-name"

LWS_NAME: Final = "leaderworkerset.sigs.k8s.io/name"
LWS_GROUP_INDEX: Final = "leaderworkerset.sigs.k8s.io/group-index"
LWS_GROUP_KEY: Final = "leaderworkerset.sigs.k8s.io/group-key"
LWS_WORKER_INDEX: Final = "leaderworkerset.sigs.k8s.io/worker-index"
LWS_REVISION: Final = "leaderworkerset.sigs.k8s.io/template-revision-hash"
LWS_SIZE: Final = "leaderworkerset.sigs.k8s.io/size"
LWS_EXCLUSIVE: Final = "leaderworkerset.sigs.k8s.io/exclusive-topology"
