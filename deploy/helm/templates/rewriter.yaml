{{- $self := list . "rewriter" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lakegate.metadata" (append $self "-rewriter") | nindent 2 }}
spec:
  {{- if not .Values.rewriter.autoscaling.enabled }}
  replicas: {{ int .Values.rewriter.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "lakegate.selector" $self | nindent 6 }}
  template:
    metadata:
      {{- include "lakegate.podMetadata" $self | nindent 6 }}
    spec:
      {{- include "lakegate.pod" $self | nindent 6 }}
      containers:
        - {{- include "lakegate.container" $self | nindent 10 }}
          args:
            - rewriter
            {{- include "lakegate.args" $self | nindent 12 }}
            - --concurrency={{ int .Values.rewriter.concurrency }}
          env:
            {{- include "lakegate.env" $self | nindent 12 }}
          {{- with .Values.catalogSecret }}
          envFrom:
            - secretRef: { name: {{ quote . }} }
          {{- end }}
          ports:
            - { name: http, containerPort: 8181 }
          volumeMounts:
            {{- include "lakegate.volumeMounts" $self | nindent 12 }}
      volumes:
        {{- include "lakegate.volumes" $self | nindent 8 }}
{{- with .Values.rewriter.autoscaling }}
{{- if .enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "lakegate.metadata" (append $self "-rewriter") | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "lakegate.name" $ }}-rewriter
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ int .targetCpuPercent }} }
    {{- with .extraMetrics }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  behavior:
    # A pod that goes takes its cache along, and its long tasks start again elsewhere.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - { type: Pods, value: 1, periodSeconds: 120 }
{{- end }}
{{- end }}
