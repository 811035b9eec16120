{{- if not .Values.redis.url -}}
{{- $self := list . "redis" -}}
{{- $secret := include "lakegate.redisSecret" . -}}
# Redis holds only leases and tasks, which are made again if it is lost. So it has one replica and no disk.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lakegate.metadata" (append $self "-redis") | nindent 2 }}
spec:
  replicas: 1
  # Two at once would each hand out leases.
  strategy: { type: Recreate }
  selector:
    matchLabels:
      {{- include "lakegate.selector" $self | nindent 6 }}
  template:
    metadata:
      # Without the chart's version, so that an upgrade of Lakegate does not restart it.
      labels:
        {{- include "lakegate.selector" $self | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- include "lakegate.podSecurity" . | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.redis.bundled.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.redis.bundled.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: redis
          image: {{ .Values.redis.bundled.image | quote }}
          command: [redis-server]
          args:
            - --bind
            - {{ .Values.listenHost | trimAll "[]" | quote }}
            - --port
            - "6379"
            - --requirepass
            - $(REDIS_PASSWORD)
            - --save
            - ""
            - --maxmemory
            - {{ int .Values.redis.bundled.maxMemoryMb }}mb
            - --maxmemory-policy
            - noeviction
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ quote $secret }}, key: {{ quote .Values.redis.passwordKey }} }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: redis }
            periodSeconds: 2
          livenessProbe:
            tcpSocket: { port: redis }
          securityContext:
            {{- include "lakegate.containerSecurity" . | nindent 12 }}
          resources:
            {{- toYaml .Values.redis.bundled.resources | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lakegate.metadata" (append $self "-redis") | nindent 2 }}
spec:
  selector:
    {{- include "lakegate.selector" $self | nindent 4 }}
  ports:
    - { name: redis, port: 6379, targetPort: redis }
{{- if not .Values.redis.existingSecret }}
{{- $installed := lookup "v1" "Secret" .Release.Namespace $secret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "lakegate.metadata" (append $self "-redis") | nindent 2 }}
data:
  # An upgrade keeps the password that running pods have.
  {{ quote .Values.redis.passwordKey }}: {{ dig "data" .Values.redis.passwordKey (randAlphaNum 32 | b64enc) $installed | quote }}
{{- end }}
{{- end }}
