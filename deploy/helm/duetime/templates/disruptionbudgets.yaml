{{- if .Values.disruptionBudget.enabled }}
{{- range $role := list "api" "worker" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "duetime.name" $ }}-{{ $role }}
  labels: {{- include "duetime.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ $.Values.disruptionBudget.maxUnavailable }}
  # No pod is ready while the database is away, and that must not hold up the draining of a machine.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "duetime.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
{{- end }}
{{- end }}
