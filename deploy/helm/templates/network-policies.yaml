{{- if .Values.networkPolicy.enabled -}}
{{- $namespace := list (dict "podSelector" dict) -}}
{{- $clients := .Values.networkPolicy.clients | default $namespace -}}
{{- $scrapers := .Values.networkPolicy.scrapers | default $namespace -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "lakegate.metadata" (list . "coordinator" "-coordinator") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "lakegate.selector" (list . "coordinator") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: grpc }, { port: http }]
      from:
        # Replicas forward calls to each other.
        - podSelector:
            matchLabels:
              {{- include "lakegate.selector" (list . "coordinator") | nindent 14 }}
        {{- toYaml $clients | nindent 8 }}
    - ports: [{ port: http }]
      from:
        {{- toYaml $scrapers | nindent 8 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "lakegate.metadata" (list . "rewriter" "-rewriter") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "lakegate.selector" (list . "rewriter") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: http }]
      from:
        {{- toYaml $scrapers | nindent 8 }}
{{- if not .Values.redis.url }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "lakegate.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "lakegate.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: redis }]
      from:
        {{- range list "coordinator" "rewriter" }}
        - podSelector:
            matchLabels:
              {{- include "lakegate.selector" (list $ .) | nindent 14 }}
        {{- end }}
{{- end }}
{{- end }}
