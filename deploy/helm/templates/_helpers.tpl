{{/* Short enough for the longest suffix, "-coordinator", to fit in a 63-character name. */}}
{{- define "lakegate.name" -}}
{{- $own := ternary .Release.Name (printf "%s-lakegate" .Release.Name) (contains "lakegate" .Release.Name) -}}
{{- .Values.fullnameOverride | default $own | trunc 51 | trimSuffix "-" -}}
{{- end -}}

{{/* These two take (list $ COMPONENT). */}}
{{- define "lakegate.selector" -}}
app.kubernetes.io/name: lakegate
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "lakegate.labels" -}}
{{ include "lakegate.selector" . }}
{{- with first . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}
{{- end -}}

{{/* Takes (list $ COMPONENT NAME_SUFFIX). Labels come last, so that more can follow. */}}
{{- define "lakegate.metadata" -}}
name: {{ include "lakegate.name" (first .) }}{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "lakegate.labels" (initial .) | nindent 2 }}
{{- end -}}

{{- define "lakegate.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "lakegate.name" .) "default" .Values.serviceAccount.create) -}}
{{- end -}}

{{/* Empty if Redis has no password. */}}
{{- define "lakegate.redisSecret" -}}
{{- if .Values.redis.existingSecret -}}
{{ .Values.redis.existingSecret }}
{{- else if not .Values.redis.url -}}
{{ include "lakegate.name" . }}-redis
{{- end -}}
{{- end -}}

{{- define "lakegate.podSecurity" -}}
{{- $context := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- toYaml (mergeOverwrite $context .Values.podSecurityContext) -}}
{{- end -}}

{{- define "lakegate.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end -}}

{{/* What the schema cannot say, or not clearly. */}}
{{- define "lakegate.validate" -}}
{{- with .Values -}}
{{- if not .warehouse -}}
{{- fail "set warehouse, for example to s3://BUCKET/lakegate" -}}
{{- end -}}
{{- $storage := .storage -}}
{{- $mounts := list -}}
{{- if $storage.existingClaim }}{{ $mounts = append $mounts $storage.mountPath }}{{ end -}}
{{- range .coordinator.extraVolumeMounts }}{{ $mounts = append $mounts .mountPath }}{{ end -}}
{{- range $location := prepend .allowLocations .warehouse -}}
{{- $isShared := not (hasPrefix "/" $location) -}}
{{- if regexMatch "^[^/]+//[^/@]*:[^/]*@|[?&](sig|delegation)=" $location -}}
{{- fail "a location holds a key or a token, which would show in the pods' specification: use a Secret under storage" -}}
{{- end -}}
{{- range $mounts -}}
{{- $isShared = or $isShared (hasPrefix (printf "%s/" (clean .)) (printf "%s/" (clean $location))) -}}
{{- end -}}
{{- if not $isShared -}}
{{- fail (printf "%s is on no volume that the pods share: set storage.existingClaim and use a path under %s" $location $storage.mountPath) -}}
{{- end -}}
{{- end -}}
{{- if and (or $storage.azure.clientId $storage.gcs.serviceAccount) (not .serviceAccount.create) (not .serviceAccount.name) -}}
{{- fail "a workload identity needs a service account: set serviceAccount.create or serviceAccount.name" -}}
{{- end -}}
{{- if and $storage.s3.kmsKeyId (eq $storage.s3.encryption "AES256") -}}
{{- fail "storage.s3.kmsKeyId does not go with the encryption AES256" -}}
{{- end -}}
{{- if ne (empty .auth.oidc.issuer) (empty .auth.oidc.audience) -}}
{{- fail "set both auth.oidc.issuer and auth.oidc.audience, or neither" -}}
{{- end -}}
{{- if not (or .auth.existingSecret .auth.oidc.issuer .tls.requireClientCertificate .auth.allowUnauthenticated) -}}
{{- fail "set auth.existingSecret, auth.oidc or tls.requireClientCertificate, or else auth.allowUnauthenticated=true" -}}
{{- end -}}
{{- if and .tls.requireClientCertificate (not (and .tls.existingSecret .tls.hasCa)) -}}
{{- fail "tls.requireClientCertificate needs tls.existingSecret, with ca.crt in it" -}}
{{- end -}}
{{- if regexMatch "://[^/@]*:[^/@]+@" .redis.url -}}
{{- fail "redis.url holds a password, which would show in the pods' specification: use redis.existingSecret" -}}
{{- end -}}
{{- if and .redis.sentinelPasswordKey (not .redis.existingSecret) -}}
{{- fail "redis.sentinelPasswordKey needs redis.existingSecret" -}}
{{- end -}}
{{- if eq (int .service.grpcPort) (int .service.httpPort) -}}
{{- fail "service.grpcPort and service.httpPort must differ" -}}
{{- end -}}
{{- with .rewriter.autoscaling -}}
{{- if and .enabled (gt (int .minReplicas) (int .maxReplicas)) -}}
{{- fail "rewriter.autoscaling.minReplicas is above maxReplicas" -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "lakegate.serverName" -}}
{{- .Values.tls.serverName | default (printf "%s.%s.svc" (include "lakegate.name" .) .Release.Namespace) -}}
{{- end -}}
