{{/* What coordinators and rewriters have in common. Each takes (list $ COMPONENT). */}}

{{- define "lakegate.podMetadata" -}}
{{- $own := get (first .).Values (last .) -}}
{{- $identity := ternary (dict) (dict "azure.workload.identity/use" "true") (empty (first .).Values.storage.azure.clientId) -}}
labels:
  {{- merge (include "lakegate.labels" . | fromYaml) $identity $own.podLabels | toYaml | nindent 2 }}
{{- with $own.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "lakegate.pod" -}}
{{- $root := first . -}}
{{- $own := get $root.Values (last .) -}}
{{- $selector := include "lakegate.selector" . -}}
serviceAccountName: {{ include "lakegate.serviceAccount" $root | quote }}
automountServiceAccountToken: false
# A Service named lakegate would add LAKEGATE_* variables, which Lakegate reads as flags.
enableServiceLinks: false
# The pause before SIGTERM, 22 seconds of draining, and a margin.
terminationGracePeriodSeconds: 35
securityContext:
  {{- include "lakegate.podSecurity" $root | nindent 2 }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $own $key }}
{{ toYaml (dict $key .) }}
{{- end }}
{{- end }}
topologySpreadConstraints:
  {{- with $own.topologySpreadConstraints }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- $selector | nindent 8 }}
  {{- end }}
  {{- end }}
{{- end -}}

{{- define "lakegate.container" -}}
{{- $root := first . -}}
name: {{ last . }}
image: {{ printf "%s:%s" $root.Values.image.repository ($root.Values.image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
securityContext:
  {{- include "lakegate.containerSecurity" . | nindent 2 }}
resources:
  {{- toYaml (get $root.Values (last .)).resources | nindent 2 }}
{{- $scheme := include "lakegate.httpScheme" . }}
startupProbe:
  httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 90
livenessProbe:
  httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 3
{{- end -}}

{{- define "lakegate.httpScheme" -}}
{{- if and (eq (last .) "coordinator") (first .).Values.tls.existingSecret }}HTTPS{{ else }}HTTP{{ end -}}
{{- end -}}

{{- define "lakegate.args" -}}
{{- $root := first . -}}
{{- $own := get $root.Values (last .) -}}
{{- with $root.Values -}}
- {{ printf "--warehouse=%s" .warehouse | quote }}
{{- range .allowLocations }}
- {{ printf "--allow-location=%s" . | quote }}
{{- end }}
{{- range $name, $url := .catalogs }}
- {{ printf "--catalog=%s=%s" $name $url | quote }}
{{- end }}
- {{ printf "--redis=%s" (.redis.url | default (printf "redis://%s-redis:6379" (include "lakegate.name" $root))) | quote }}
{{- if .redis.caSecret }}
- --redis-ca=/etc/lakegate/redis/ca.crt
{{- end }}
- "--http={{ .listenHost }}:8181"
- --scratch=/tmp
- --memory-limit-mb={{ int $own.memoryLimitMb }}
- --cache-mb={{ int $own.cacheMb }}
- --log-level={{ .logLevel }}
{{- with .tracing.otlpEndpoint }}
- {{ printf "--otlp-endpoint=%s" . | quote }}
{{- end }}
{{- end -}}
{{- end -}}

{{/* The variables that hold no secret. An empty one is left out. It takes $. */}}
{{- define "lakegate.settings" -}}
{{- $usesHdfs := regexMatch "hdfs://" (prepend .Values.allowLocations .Values.warehouse | join ",") -}}
{{- with .Values.storage -}}
AWS_REGION: {{ quote .s3.region }}
AWS_ENDPOINT_URL: {{ quote .s3.endpoint }}
AWS_SERVER_SIDE_ENCRYPTION: {{ quote .s3.encryption }}
AWS_SSE_KMS_KEY_ID: {{ quote .s3.kmsKeyId }}
AZURE_STORAGE_ACCOUNT_NAME: {{ quote .azure.accountName }}
AZURE_STORAGE_ENDPOINT: {{ quote .azure.endpoint }}
LAKEGATE_GCS_ENDPOINT: {{ quote .gcs.endpoint }}
GOOGLE_APPLICATION_CREDENTIALS: {{ if .gcs.existingSecret }}/etc/lakegate/gcs/key.json{{ end }}
LAKEGATE_WEBHDFS_URLS: {{ join "," .hdfs.urls | quote }}
LAKEGATE_WEBHDFS_TOKEN_FILE: {{ if .hdfs.tokenSecret }}/etc/lakegate/hdfs/token{{ end }}
HADOOP_USER_NAME: {{ if $usesHdfs }}{{ quote .hdfs.user }}{{ end }}
{{- end }}
LAKEGATE_REDIS_SENTINEL_USERNAME: {{ quote .Values.redis.sentinelUsername }}
{{- end -}}

{{- define "lakegate.env" -}}
{{- $root := first . -}}
- name: POD_IP
  valueFrom:
    fieldRef: { fieldPath: status.podIP }
{{- with include "lakegate.redisSecret" $root }}
- name: LAKEGATE_REDIS_PASSWORD
  valueFrom:
    secretKeyRef: { name: {{ quote . }}, key: {{ quote $root.Values.redis.passwordKey }} }
{{- end }}
{{- with $root.Values.redis.sentinelPasswordKey }}
- name: LAKEGATE_REDIS_SENTINEL_PASSWORD
  valueFrom:
    secretKeyRef: { name: {{ quote $root.Values.redis.existingSecret }}, key: {{ quote . }} }
{{- end }}
{{- range $name, $value := include "lakegate.settings" $root | fromYaml }}
{{- with $value }}
- name: {{ $name }}
  value: {{ quote . }}
{{- end }}
{{- end }}
{{- with $root.Values.storage.azure }}
{{- if .existingSecret }}
- name: {{ .key }}
  valueFrom:
    secretKeyRef: { name: {{ quote .existingSecret }}, key: {{ .key }} }
{{- end }}
{{- end }}
{{- with $root.Values.storage.s3 }}
{{- with $secret := .existingSecret }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- name: {{ . }}
  valueFrom:
    secretKeyRef: { name: {{ quote $secret }}, key: {{ . }} }
{{- end }}
{{- end }}
{{- end }}
{{- with (get $root.Values (last .)).extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "lakegate.volumeMounts" -}}
{{- $root := first . -}}
- { name: scratch, mountPath: /tmp }
{{- if $root.Values.redis.caSecret }}
- { name: redis-ca, mountPath: /etc/lakegate/redis, readOnly: true }
{{- end }}
{{- if $root.Values.storage.gcs.existingSecret }}
- { name: gcs-key, mountPath: /etc/lakegate/gcs, readOnly: true }
{{- end }}
{{- if $root.Values.storage.hdfs.tokenSecret }}
- { name: hdfs-token, mountPath: /etc/lakegate/hdfs, readOnly: true }
{{- end }}
{{- if $root.Values.storage.existingClaim }}
- { name: tables, mountPath: {{ quote $root.Values.storage.mountPath }} }
{{- end }}
{{- with (get $root.Values (last .)).extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "lakegate.volumes" -}}
{{- $root := first . -}}
{{- $own := get $root.Values (last .) -}}
- name: scratch
  emptyDir: { sizeLimit: {{ quote $own.scratchSize }} }
{{- with $root.Values.redis.caSecret }}
- name: redis-ca
  secret:
    secretName: {{ quote . }}
    items: [{ key: ca.crt, path: ca.crt }]
{{- end }}
{{- with $root.Values.storage.gcs.existingSecret }}
- name: gcs-key
  secret:
    secretName: {{ quote . }}
    items: [{ key: key.json, path: key.json }]
{{- end }}
{{- with $root.Values.storage.hdfs.tokenSecret }}
- name: hdfs-token
  secret:
    secretName: {{ quote . }}
    items: [{ key: token, path: token }]
{{- end }}
{{- with $root.Values.storage.existingClaim }}
- name: tables
  persistentVolumeClaim: { claimName: {{ quote . }} }
{{- end }}
{{- with $own.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}
