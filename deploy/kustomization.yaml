apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The namespace and the definitions are left out, so that `kubectl delete -k` never deletes them,
# and users' objects with them.
resources:
  - berth.yaml
images:
  # No image is published: build the Dockerfile, push it, and put its name here.
  - name: berth
    newName: berth
