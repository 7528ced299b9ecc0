{{/*
A selector cannot change, and a federated credential names its service account.
So values written for the upstream chart get the names that it gave them.
*/}}
{{- define "azscaler.name" -}}
{{- .Values.nameOverride | default (empty .Values.cloudProvider | ternary "azscaler" "azure-cluster-autoscaler") | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "azscaler.fullname" -}}
{{- $name := include "azscaler.name" . -}}
{{- .Values.fullnameOverride | default (eq $name .Release.Name | ternary $name (print .Release.Name "-" $name)) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "azscaler.serviceAccount" -}}
{{- $account := .Values.rbac.serviceAccount -}}
{{- $account.name | default ($account.create | ternary (include "azscaler.fullname" .) "default") -}}
{{- end -}}

{{- define "azscaler.selector" -}}
app.kubernetes.io/name: {{ include "azscaler.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* A value as the text that was typed. Helm's own printing turns 1000000 into 1e+06. */}}
{{- define "azscaler.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end -}}

{{/* Takes a list of maps, of which a later one wins, and prints them as one map of strings. */}}
{{- define "azscaler.strings" -}}
{{- $all := dict -}}
{{- range . }}{{ range $key, $value := . }}{{ $_ := set $all $key (include "azscaler.text" $value) }}{{ end }}{{ end -}}
{{- toYaml $all -}}
{{- end -}}

{{/* Takes root, and optionally name, namespace ("-" for none), labels and annotations. */}}
{{- define "azscaler.metadata" -}}
{{- $root := .root -}}
{{- $standard := dict "app.kubernetes.io/managed-by" $root.Release.Service "helm.sh/chart" (print $root.Chart.Name "-" $root.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_.") -}}
metadata:
  name: {{ .name | default (include "azscaler.fullname" $root) | quote }}
  {{- if ne (.namespace | default "") "-" }}
  namespace: {{ .namespace | default $root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "azscaler.strings" (list $standard $root.Values.additionalLabels .labels (include "azscaler.selector" $root | fromYaml)) | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- include "azscaler.strings" (list .) | nindent 4 }}
  {{- end }}
{{- end -}}
