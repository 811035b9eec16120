{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
{{- $monitor := . }}
{{- range $component := list "coordinator" "rewriter" }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "lakegate.metadata" (list $ $component (printf "-%s" $component)) | nindent 2 }}
    {{- with $monitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "lakegate.selector" (list $ $component) | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $monitor.interval }}
      {{- if eq (include "lakegate.httpScheme" (list $ $component)) "HTTPS" }}
      scheme: https
      tlsConfig:
        serverName: {{ include "lakegate.serverName" $ | quote }}
        {{- if $.Values.tls.hasCa }}
        ca:
          secret: { name: {{ quote $.Values.tls.existingSecret }}, key: ca.crt }
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
{{- /* A ServiceMonitor names each job after its Service. The rules watch this release's jobs only. */}}
{{- $ownJobs := printf "{namespace=%q,job=\"%s-" $.Release.Namespace (include "lakegate.name" $) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "lakegate.metadata" (list $ "alerts" "") | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | replace "{job=\"lakegate-" $ownJobs | trim | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lakegate.metadata" (list $ "dashboard" "-dashboard") | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  lakegate.json: |
    {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
