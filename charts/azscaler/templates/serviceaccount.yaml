{{- $account := .Values.rbac.serviceAccount }}
{{- if and .Values.rbac.create $account.create }}
{{- $labels := dict }}
{{- $identity := dict }}
{{- if .Values.azureUseWorkloadIdentityExtension }}
  {{- $_ := set $labels "azure.workload.identity/use" "true" }}
  {{- with .Values.azureClientID }}{{ $_ := set $identity "azure.workload.identity/client-id" . }}{{ end }}
  {{- with .Values.azureTenantID }}{{ $_ := set $identity "azure.workload.identity/tenant-id" . }}{{ end }}
{{- end }}
{{- $annotations := include "azscaler.strings" (list $identity (tpl (toYaml $account.annotations) . | fromYaml)) | fromYaml }}
apiVersion: v1
kind: ServiceAccount
{{ include "azscaler.metadata" (dict "root" . "name" (include "azscaler.serviceAccount" .) "labels" $labels "annotations" $annotations) }}
automountServiceAccountToken: {{ $account.automountServiceAccountToken }}
{{- end }}
