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
  # A new node is ready only once it has migrated, so the old ones serve until then.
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
      automountServiceAccountToken: false
      # A Service named duetime would add variables that start with DUETIME_.
      enableServiceLinks: false
      {{- with $.Values.serviceAccountName }}
      serviceAccountName: {{ . | quote }}
      {{- end }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext: {{- toYaml $.Values.podSecurityContext | nindent 8 }}
      containers:
        - name: duetime
          {{- $repository := required "set image.repository to the image that you have built from the Dockerfile" $.Values.image.repository }}
          image: {{ printf "%s:%s" $repository (required "set image.tag" $.Values.image.tag) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - serve
            - --role={{ $role }}
            - --listen=:8080
            - --grace={{ int $.Values.graceSeconds }}s
            {{- with $own.queues }}
            - {{ printf "--queues=%s" (join "," .) | quote }}
            {{- end }}
          envFrom:
            - secretRef: {name: {{ $.Values.existingSecret | quote }}}
          env: {{- include "duetime.env" (list $ $own) | trim | nindent 12 }}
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
          securityContext: {{- toYaml $.Values.securityContext | nindent 12 }}
          {{- with $own.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $.Values.extraVolumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $.Values.extraVolumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "duetime.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $role }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $own $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
{{- end }}
