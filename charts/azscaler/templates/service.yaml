{{- $service := .Values.service }}
{{- if $service.create }}
apiVersion: v1
kind: Service
{{ include "azscaler.metadata" (dict "root" . "labels" $service.labels "annotations" $service.annotations) }}
spec:
  {{- range $field := list "type" "clusterIP" "externalIPs" "loadBalancerIP" "loadBalancerSourceRanges" }}
  {{- with get $service $field }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  selector: {{- $service.selector | default (include "azscaler.selector" . | fromYaml) | toYaml | nindent 4 }}
  ports:
    - {name: {{ quote $service.portName }}, port: {{ int $service.servicePort }}, targetPort: {{ include "azscaler.autoscalerPort" . }}}
    - {name: azscaler, port: 8087, targetPort: 8087}
{{- end }}
