{{- range $component := list "coordinator" "rewriter" }}
{{- with (get $.Values $component).disruptionBudget }}
{{- if .enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "lakegate.metadata" (list $ $component (printf "-%s" $component)) | nindent 2 }}
spec:
  maxUnavailable: {{ .maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "lakegate.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
