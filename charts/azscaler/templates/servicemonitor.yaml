{{- $monitor := .Values.serviceMonitor }}
{{- if $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "azscaler.metadata" (dict "root" . "namespace" $monitor.namespace "labels" $monitor.selector "annotations" $monitor.annotations) }}
spec:
  namespaceSelector:
    matchNames: [{{ quote .Release.Namespace }}]
  selector:
    matchLabels: {{- include "azscaler.selector" . | nindent 6 }}
  endpoints:
    {{- range list .Values.service.portName "azscaler" }}
    - port: {{ quote . }}
      {{- range $field := list "interval" "relabelings" "metricRelabelings" }}
      {{- with get $monitor $field }}
      {{- tpl (dict $field . | toYaml) $ | nindent 6 }}
      {{- end }}
      {{- end }}
    {{- end }}
{{- end }}
