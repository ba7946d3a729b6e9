# Generated from charts/berth by `make deploy`.
---
# Source: berth/templates/priorityclass.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "berth"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.2.0"
value: 1000000000
description: Berth's own pods, without which the pods that ask for it stay pending.

---
# Source: berth/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"

---
# Source: berth/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.2.0"
---
# Source: berth/templates/configmap.yaml
# A copy for `berth explain`. No pod reads it: each carries its own files.
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.2.0
  name: berth-explain
  namespace: berth-system
data:
  berth.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceName: berth
      resourceNamespace: berth-system
    profiles:
    - schedulerName: berth
    ---
    apiVersion: scheduler.berth/v1
    kind: BerthConfiguration

---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.2.0
  name: berth
rules:
  # What a decision reads.
  - apiGroups: [""]
    resources: [nodes, namespaces, services, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  # Its outcome. Annotations and labels go this way too, so no pod's spec can be changed.
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Preemption.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Volumes.
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  # Devices. Claims are created only for extended resources that a DeviceClass serves.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, patch, create]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  # Reservations.
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations]
    verbs: [get, list, watch, delete]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations/status]
    verbs: [patch]
  # What admission would add to a Reservation's template.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  # Gangs. Koordinator's and Volcano's PodGroups have no status subresource.
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.sigs.k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch, patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch, patch]
  - apiGroups: [scheduling.run.ai, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  # The size of a gang that has only the annotation scheduler.berth/gang.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get, list, watch]
  # These create no pods until their PodGroup is admitted. Their templates say whose it is.
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, mpijobs, xgboostjobs, paddlejobs, jaxjobs]
    verbs: [get]
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.2.0
  name: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "berth-system"
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.2.0
  name: berth-scheduler-names
  namespace: kube-public
rules:
  # One Lease for each scheduler name. The rule lists no names, so that the old pods keep
  # theirs through an upgrade that renames a profile.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.2.0
  name: berth
  namespace: berth-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["berth"]
    verbs: [get, list, watch, create, update]
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.2.0
  name: berth-scheduler-names
  namespace: kube-public
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth-scheduler-names
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "berth-system"
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.2.0
  name: berth
  namespace: berth-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "berth-system"

---
# Source: berth/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.2.0"
spec:
  # Each replica has figures of its own, which matter most when it is not ready.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
  ports:
    - name: metrics
      port: 10251
      targetPort: metrics

---
# Source: berth/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: berth
        app.kubernetes.io/name: berth
        app.kubernetes.io/version: 0.2.0
      annotations:
        prometheus.io/path: /metrics
        prometheus.io/port: "10251"
        prometheus.io/scrape: "true"
    spec:
      schedulerName: default-scheduler
      serviceAccountName: berth
      priorityClassName: "berth"
      # Finishing the binds and writing the last Events takes up to 25 s.
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/instance: berth
              app.kubernetes.io/name: berth
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
        - labelSelector:
            matchLabels:
              app.kubernetes.io/instance: berth
              app.kubernetes.io/name: berth
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: files
          image: "berth:0.2.0"
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 500m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          command:
            - python
            - -c
            - |
              import os, pathlib, sys
              files = {}
              for variable, piece in sorted(os.environb.items()):
                  if variable.startswith(b"file."):
                      files.setdefault(variable.decode().split(".", 2)[2], []).append(piece)
              for name, pieces in files.items():
                  pathlib.Path(sys.argv[1], name).write_bytes(b"".join(pieces))
            - /etc/berth
          env:
            - name: file.00.berth.yaml
              value: |
                apiVersion: kubescheduler.config.k8s.io/v1
                kind: KubeSchedulerConfiguration
                leaderElection:
                  leaderElect: true
                  resourceName: berth
                  resourceNamespace: berth-system
                profiles:
                - schedulerName: berth
                ---
                apiVersion: scheduler.berth/v1
                kind: BerthConfiguration
          volumeMounts:
            - name: berth-files
              mountPath: /etc/berth
      containers:
        - name: berth
          image: "berth:0.2.0"
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 500m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - run
            - --config=/etc/berth/berth.yaml
            - --listen=:10251
            - --log-format=json
            - --log-level=info
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: metrics
              containerPort: 10251
          startupProbe:
            httpGet:
              path: /livez
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet:
              path: /livez
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - name: berth-files
              mountPath: /etc/berth
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: berth-files
          emptyDir: {}
        - name: tmp
          emptyDir:
            sizeLimit: 64Mi

---
# Source: berth/templates/flowschema.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  labels:
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.2.0
  name: berth
spec:
  # Kubernetes does this only for the Leases of kube-system's service accounts.
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 200
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: berth
            namespace: "berth-system"
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["berth-system","kube-public"]
          verbs: [get, create, update]
