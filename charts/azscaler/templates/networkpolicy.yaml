{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "azscaler.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels: {{- include "azscaler.selector" . | nindent 6 }}
  # Egress stays open, because a policy cannot name Azure's hosts.
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.metricsFrom }}
  ingress:
    - from: {{- toYaml . | nindent 8 }}
      ports:
        - port: {{ include "azscaler.autoscalerPort" $ }}
        - port: 8087
  {{- end }}
{{- end }}
