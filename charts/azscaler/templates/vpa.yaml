{{- $vpa := .Values.vpa }}
{{- if $vpa.enabled }}
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
{{ include "azscaler.metadata" (dict "root" .) }}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "azscaler.fullname" . | quote }}}
  updatePolicy: {updateMode: {{ quote $vpa.updateMode }}}
  recommenders: [{name: {{ quote $vpa.recommender }}}]
  resourcePolicy:
    containerPolicies:
      - {{ merge (dict "containerName" "cluster-autoscaler") ($vpa.containerPolicy | default dict) | toJson }}
{{- end }}
