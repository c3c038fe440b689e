{{/* What every pod's spec has. Each of these takes a list of the root context and a role's values. */}}
{{- define "duetime.pod" -}}
{{- $root := index . 0 -}}
{{- $own := index . 1 -}}
automountServiceAccountToken: false
# A Service named duetime would add variables that start with DUETIME_.
enableServiceLinks: false
{{- with $root.Values.serviceAccountName }}
serviceAccountName: {{ . | quote }}
{{- end }}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
securityContext: {{- toYaml $root.Values.podSecurityContext | nindent 2 }}
{{- with $root.Values.extraVolumes }}
volumes: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" }}
{{- with get $own $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* What every container has. */}}
{{- define "duetime.container" -}}
{{- $root := index . 0 -}}
{{- $repository := required "set image.repository to the image that you have built from the Dockerfile" $root.Values.image.repository -}}
image: {{ printf "%s:%s" $repository (required "set image.tag" $root.Values.image.tag) | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
envFrom:
  - secretRef: {name: {{ $root.Values.existingSecret | quote }}}
env: {{- include "duetime.env" . | trim | nindent 2 }}
securityContext: {{- toYaml $root.Values.securityContext | nindent 2 }}
{{- with (index . 1).resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $root.Values.extraVolumeMounts }}
volumeMounts: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
