{{- if not .Values.secretKeyRefNameOverride }}
apiVersion: v1
kind: Secret
{{ include "azscaler.metadata" (dict "root" .) }}
data:
  {{- range $key, $setting := include "azscaler.settings" . | fromYaml }}
  {{- with $setting.value }}
  {{ $key }}: {{ b64enc . | quote }}
  {{- end }}
  {{- end }}
{{- end }}
