{{- $rule := .Values.prometheusRule }}
{{- if $rule.enabled }}
{{- /* A ServiceMonitor's job is named after the Service. */}}
{{- $release := printf "job=%q,namespace=%q" (include "azscaler.fullname" .) .Release.Namespace }}
{{- $group := (.Files.Get "files/alerts.yaml" | replace `job="azscaler"` $release | fromYaml).groups | first }}
{{- $_ := set $group "rules" (concat $group.rules (tpl (toYaml ($rule.rules | default list)) . | fromYamlArray)) }}
{{- with $rule.interval }}{{ $_ := set $group "interval" . }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "azscaler.metadata" (dict "root" . "namespace" $rule.namespace "labels" $rule.additionalLabels) }}
spec:
  groups: {{- list $group | toYaml | nindent 4 }}
{{- end }}
