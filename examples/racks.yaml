# For `berth simulate`: seven nodes in three racks, and a gang that fits in none of them.
apiVersion: v1
kind: Node
metadata: {name: east-r1-0, labels: {example.com/block: east, example.com/rack: r1}}
status: {allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: east-r1-1, labels: {example.com/block: east, example.com/rack: r1}}
status: {allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: east-r1-2, labels: {example.com/block: east, example.com/rack: r1}}
status: {allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: east-r2-0, labels: {example.com/block: east, example.com/rack: r2}}
status: {allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: west-r3-0, labels: {example.com/block: west, example.com/rack: r3}}
status: {allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: west-r3-1, labels: {example.com/block: west, example.com/rack: r3}}
status: {allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: west-r3-2, labels: {example.com/block: west, example.com/rack: r3}}
status: {allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: train
  annotations:
    scheduler.berth/gang-topology-preferred: example.com/block,example.com/rack
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: train
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
      - name: worker
        image: busybox
        resources:
          limits: {nvidia.com/gpu: 8}
