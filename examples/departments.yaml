# Quotas for twelve GPUs. The research department is guaranteed eight, which its teams vision and
# speech split evenly. Serving is guaranteed the other four. Each quota covers its own namespace.
apiVersion: v1
kind: Namespace
metadata: {name: research}
---
apiVersion: v1
kind: Namespace
metadata: {name: vision}
---
apiVersion: v1
kind: Namespace
metadata: {name: speech}
---
apiVersion: v1
kind: Namespace
metadata: {name: serving}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: research # A department's name must be unique in the cluster.
  namespace: research
  labels: {quota.scheduling.koordinator.sh/is-parent: "true"}
spec:
  min: {nvidia.com/gpu: 8}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: quota
  namespace: vision
  labels: {quota.scheduling.koordinator.sh/parent: research}
spec:
  min: {nvidia.com/gpu: 4}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: quota
  namespace: speech
  labels: {quota.scheduling.koordinator.sh/parent: research}
spec:
  min: {nvidia.com/gpu: 4}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: quota
  namespace: serving
spec:
  min: {nvidia.com/gpu: 4}
