{{- /*
Whatever a chart prints may be deleted or pruned, and a definition takes all of its objects with it.
So a definition is printed only if the renderer has asked the cluster, and the cluster lacks it.
The folder is not called crds, which `--include-crds` prints and Helm 4 applies over what is there.

Helm's own capabilities name no kinds. Those that come from a cluster do, as under Argo CD.
*/}}
{{- if and .Values.crds.install (include "berth.schedules" .) (.Capabilities.APIVersions.Has "apiextensions.k8s.io/v1/CustomResourceDefinition") }}
{{- $served := join " " .Capabilities.APIVersions }}
{{- range $file := .Files.Glob "definitions/*.yaml" }}
  {{- $crd := toString $file | fromYaml }}
  {{- $anyVersion := printf "(^| )%s/[^/ ]+/%s( |$)" (regexQuoteMeta $crd.spec.group) $crd.spec.names.kind }}
  {{- if not (or (regexMatch $anyVersion $served) (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name)) }}
    {{- /*
    A hook is no part of Helm's release, and Helm never deletes a definition that is a hook.
    Argo CD does, so it must never run one. It has no `lookup`, which tells the two apart.
    */}}
    {{- if lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "cluster-admin" }}
      {{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "argocd.argoproj.io/hook" "Skip" }}
      {{- $_ := merge $crd.metadata.annotations $hook }}
    {{- end }}
---
{{ toYaml $crd }}
  {{- end }}
{{- end }}
{{- end }}
