{{/*
The folder /etc/berth travels in the pod template, as the environment of an init container. So every
pod of a ReplicaSet has the files that it was rolled out with, whatever is upgraded or pruned later.

A ConfigMap for each version would not do. Helm and Argo CD delete it while old pods need it, and one
that is kept makes Helm 3's rollback fail. Annotations hold only 256 KiB, and log shippers copy them.
*/}}

{{/* The text of berth.yaml. */}}
{{- define "berth.documents" -}}
{{ printf "%s\n---\n%s\n" (include "berth.config" .) (include "berth.berthConfig" .) }}
{{- end }}

{{/*
Variables named file.PIECE.NAME. Linux takes 128 KiB in one, which 30,000 characters never exceed.
The kubelet turns each $$ back into $, and so expands nothing.
*/}}
{{- define "berth.fileVariables" -}}
{{- $size := 0 }}
{{- $variables := list }}
{{- range $name, $text := merge (dict "berth.yaml" (include "berth.documents" .)) (.Values.plugins | default dict) }}
  {{- $size = add $size (len $text) }}
  {{- range $number, $piece := regexFindAll "(?s).{1,1000}" $text -1 | default (list "") | chunk 30 }}
    {{- $value := join "" $piece | replace "$" "$$" }}
    {{- $variables = append $variables (dict "name" (printf "file.%02d.%s" $number $name) "value" $value) }}
  {{- end }}
{{- end }}
{{- if gt $size 1048576 }}
  {{- fail (printf "config, berthConfig and plugins hold %d bytes, and the limit is 1 MiB: build the large plugins into the image" $size) }}
{{- end }}
{{- toYaml $variables }}
{{- end }}

{{/* The init container's program. It runs again when a node restarts, so it appends to no file. */}}
{{- define "berth.writeFiles" -}}
import os, pathlib, sys
files = {}
for variable, piece in sorted(os.environb.items()):
    if variable.startswith(b"file."):
        files.setdefault(variable.decode().split(".", 2)[2], []).append(piece)
for name, pieces in files.items():
    pathlib.Path(sys.argv[1], name).write_bytes(b"".join(pieces))
{{- end }}
