{{- include "lakegate.validate" . -}}
{{- $self := list . "coordinator" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lakegate.metadata" (append $self "-coordinator") | nindent 2 }}
spec:
  replicas: {{ int .Values.coordinator.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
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
            - serve
            {{- include "lakegate.args" $self | nindent 12 }}
            - "--listen={{ .Values.listenHost }}:50051"
            - "--advertise={{ ternary "[$(POD_IP)]" "$(POD_IP)" (hasPrefix "[" .Values.listenHost) }}:50051"
            - --max-open-tables={{ int .Values.coordinator.maxOpenTables }}
            {{- if .Values.coordinator.upkeep }}
            - --upkeep
            {{- end }}
            {{- with .Values.auth }}
            {{- if .existingSecret }}
            - --auth-file=/etc/lakegate/auth/{{ .key }}
            {{- end }}
            {{- if .oidc.issuer }}
            - {{ printf "--oidc-issuer=%s" .oidc.issuer | quote }}
            - {{ printf "--oidc-audience=%s" .oidc.audience | quote }}
            {{- end }}
            {{- if .allowUnauthenticated }}
            - --allow-unauthenticated
            {{- end }}
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - --tls-cert=/etc/lakegate/tls/tls.crt
            - --tls-key=/etc/lakegate/tls/tls.key
            - {{ printf "--tls-server-name=%s" (include "lakegate.serverName" .) | quote }}
            {{- if .Values.tls.hasCa }}
            - --tls-ca=/etc/lakegate/tls/ca.crt
            {{- end }}
            {{- if .Values.tls.requireClientCertificate }}
            - --tls-client-ca=/etc/lakegate/tls/ca.crt
            {{- end }}
            {{- end }}
          env:
            {{- include "lakegate.env" $self | nindent 12 }}
          {{- with .Values.catalogSecret }}
          envFrom:
            - secretRef: { name: {{ quote . }} }
          {{- end }}
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: http, containerPort: 8181 }
          lifecycle:
            # Keeps serving until every node has taken the pod out of the Service.
            preStop:
              exec: { command: [sleep, "5"] }
          volumeMounts:
            {{- include "lakegate.volumeMounts" $self | nindent 12 }}
            {{- if .Values.auth.existingSecret }}
            - { name: auth, mountPath: /etc/lakegate/auth, readOnly: true }
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - { name: tls, mountPath: /etc/lakegate/tls, readOnly: true }
            {{- end }}
      volumes:
        {{- include "lakegate.volumes" $self | nindent 8 }}
        {{- with .Values.auth.existingSecret }}
        - name: auth
          secret: { secretName: {{ quote . }} }
        {{- end }}
        {{- with .Values.tls.existingSecret }}
        - name: tls
          secret: { secretName: {{ quote . }} }
        {{- end }}
