{{- with .Values.podDisruptionBudget }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "azscaler.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  {{- if kindIs "invalid" .minAvailable }}
  maxUnavailable: {{ toJson .maxUnavailable }}
  {{- else }}
  minAvailable: {{ toJson .minAvailable }}
  {{- end }}
  # A replica that never became ready must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- .selector | default (include "azscaler.selector" $ | fromYaml) | toYaml | nindent 6 }}
{{- end }}
