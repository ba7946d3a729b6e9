apiVersion: v2
name: berth
description: A secondary scheduler for Kubernetes, with plugins in Python
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, gang-scheduling, reservation]
