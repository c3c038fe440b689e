{{/* The start of every object's name. It leaves room for "-worker" in 63 characters. */}}
{{- define "duetime.name" -}}
{{- ternary .Release.Name (printf "%s-duetime" .Release.Name) (contains "duetime" .Release.Name) | trunc 56 | trimSuffix "-" -}}
{{- end -}}

{{- define "duetime.selector" -}}
app.kubernetes.io/name: duetime
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "duetime.labels" -}}
{{ include "duetime.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Workers need it too: it is where they tell async receivers to report. */}}
{{- define "duetime.publicURL" -}}
{{- .Values.publicURL | default (printf "http://%s.%s.svc:%d" (include "duetime.name" .) .Release.Namespace (int .Values.service.port)) -}}
{{- end -}}
