{{- range $role := list "api" "worker" }}
{{- $own := get $.Values $role }}
{{- $drain := int ($own.drainSeconds | default 0) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "duetime.name" $ }}-{{ $role }}
  labels:
    {{- include "duetime.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  replicas: {{ int $own.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "duetime.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        {{- include "duetime.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
      {{- with $own.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # After its grace period a node hands back its tasks, and gives requests 5 s.
      terminationGracePeriodSeconds: {{ add $drain $.Values.graceSeconds 15 }}
      {{- include "duetime.pod" (list $ $own) | nindent 6 }}
      containers:
        - name: duetime
          {{- include "duetime.container" (list $ $own) | nindent 10 }}
          args:
            - serve
            - --role={{ $role }}
            - --listen=:8080
            - --grace={{ int $.Values.graceSeconds }}s
            {{- with $own.queues }}
            - {{ printf "--queues=%s" (join "," .) | quote }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          # It answers from the start, while it waits for the database and migrates, so no startup probe is needed.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # It waits up to 2 s for the database.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 3
          {{- if $drain }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ $drain }}}
          {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "duetime.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $role }}
{{- end }}
