{{- with .Values.expanderPriorities }}
apiVersion: v1
kind: ConfigMap
{{ include "azscaler.metadata" (dict "root" $ "name" "cluster-autoscaler-priority-expander" "namespace" (include "azscaler.stateNamespace" $) "annotations" $.Values.priorityConfigMapAnnotations) }}
data:
  {{- if kindIs "string" . }}
  priorities: {{ toJson . }}
  {{- else }}
  {{- /* The autoscaler wants numbers as keys, which toYaml would quote. */}}
  priorities: |
    {{- range $priority, $patterns := . }}
    {{ atoi $priority }}: {{ toJson $patterns }}
    {{- end }}
  {{- end }}
{{- end }}
