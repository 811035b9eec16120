apiVersion: v1
kind: Service
metadata:
  {{- include "lakegate.metadata" (list . "api" "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "lakegate.selector" (list . "coordinator") | nindent 4 }}
  ports:
    - { name: grpc, port: {{ int .Values.service.grpcPort }}, targetPort: grpc }
    - { name: http, port: {{ int .Values.service.httpPort }}, targetPort: http }
{{- range $component := list "coordinator" "rewriter" }}
---
# One address for each pod: for Prometheus, and for clients that balance by themselves.
apiVersion: v1
kind: Service
metadata:
  {{- include "lakegate.metadata" (list $ $component (printf "-%s" $component)) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "lakegate.selector" (list $ $component) | nindent 4 }}
  ports:
    {{- if eq $component "coordinator" }}
    - { name: grpc, port: 50051, targetPort: grpc }
    {{- end }}
    - { name: http, port: 8181, targetPort: http }
{{- end }}
