apiVersion: v1
kind: Service
metadata:
  name: {{ include "duetime.name" . }}
  labels: {{- include "duetime.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  # A worker serves only its health and its metrics.
  selector:
    {{- include "duetime.selector" . | nindent 4 }}
    app.kubernetes.io/component: api
  ports:
    - {name: http, port: {{ int .Values.service.port }}, targetPort: http}
