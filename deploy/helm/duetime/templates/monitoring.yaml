{{- $labels := merge (include "duetime.labels" . | fromYaml) (.Values.monitoring.labels | default dict) }}
{{- with .Values.monitoring.podMonitor }}
{{- if .enabled }}
---
# Pods and not the Service, which leaves out the workers.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "duetime.name" $ }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  # That label is duetime, which is the job that the rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "duetime.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ .interval | quote }}
      authorization:
        credentials: {{- toYaml .tokenSecret | nindent 10 }}
{{- end }}
{{- end }}
{{- if .Values.monitoring.rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "duetime.name" . }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
