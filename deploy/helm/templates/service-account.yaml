{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "lakegate.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lakegate.labels" (list . "identity") | nindent 4 }}
  {{- $identities := dict }}
  {{- with .Values.storage.azure.clientId }}{{ $_ := set $identities "azure.workload.identity/client-id" . }}{{ end }}
  {{- with .Values.storage.gcs.serviceAccount }}{{ $_ := set $identities "iam.gke.io/gcp-service-account" . }}{{ end }}
  {{- with merge $identities .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
