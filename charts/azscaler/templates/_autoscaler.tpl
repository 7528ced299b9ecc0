{{/* The autoscaler supports only the Kubernetes minor version that it was released for. */}}
{{- define "azscaler.autoscalerTag" -}}
{{- $releases := dict "30" "v1.30.7" "31" "v1.31.5" "32" "v1.32.7" "33" "v1.33.6" "34" "v1.34.5" "35" "v1.35.2" "36" "v1.36.1" -}}
{{- $cluster := .Values.kubeTargetVersionOverride | default .Capabilities.KubeVersion.Version | semver -}}
{{- $tag := .Values.image.tag | default (get $releases (toString $cluster.Minor)) -}}
{{- required (printf "image.tag: this chart knows no autoscaler release for Kubernetes %d.%d; name one, such as v%d.%d.0" $cluster.Major $cluster.Minor $cluster.Major $cluster.Minor) $tag -}}
{{- end -}}

{{- define "azscaler.autoscalerContainer" -}}
{{- $flags := include "azscaler.flags" . | fromJson -}}
name: cluster-autoscaler
image: {{ print .Values.image.repository ":" (include "azscaler.autoscalerTag" .) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
command: [/cluster-autoscaler]
args:
  - --cloud-provider=externalgrpc
  - --cloud-config=/etc/cluster-autoscaler/externalgrpc.yaml
  - {{ print "--namespace=" (include "azscaler.stateNamespace" .) | quote }}
  {{- /* The built-in provider ignores these unasked. The autoscaler refuses them beside --balancing-label. */}}
  {{- if not (hasKey $flags.given "balancing-label") }}
  - --balancing-ignore-label=agentpool
  - --balancing-ignore-label=aksEngineVersion
  - --balancing-ignore-label=creationSource
  - --balancing-ignore-label=poolName
  - --balancing-ignore-label=resourceNameSuffix
  - --balancing-ignore-label=kubernetes.azure.com/agentpool
  - --balancing-ignore-label=kubernetes.azure.com/consolidated-additional-properties
  - --balancing-ignore-label=kubernetes.azure.com/node-image-version
  - --balancing-ignore-label=topology.disk.csi.azure.com/zone
  {{- end }}
  {{- range $flags.autoscaler }}
  - {{ quote . }}
  {{- end }}
{{- with .Values.autoscaler.env }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
ports:
  - {name: autoscaler, containerPort: {{ include "azscaler.autoscalerPort" . }}}
livenessProbe:
  httpGet: {path: /health-check, port: {{ include "azscaler.autoscalerPort" . }}}
  timeoutSeconds: 5
resources: {{- toYaml (.Values.resources | default dict) | nindent 2 }}
securityContext: {{- include "azscaler.securityContext" (list . dict) | nindent 2 }}
volumeMounts:
  - {name: azscaler-socket, mountPath: /run/azscaler, readOnly: true}
  - {name: azscaler-client, mountPath: /etc/cluster-autoscaler, readOnly: true}
  {{- with .Values.autoscaler.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/*
Takes root and one container's overrides. runAsNonRoot follows the user ID,
because the kubelet would not start a container in which the two disagree.
*/}}
{{- define "azscaler.securityContext" -}}
{{- $values := (first .).Values -}}
{{- $context := deepCopy ($values.containerSecurityContext | default dict) -}}
{{- range $key, $value := last . }}{{ $_ := set $context $key $value }}{{ end -}}
{{- if not (hasKey $context "runAsNonRoot") -}}
  {{- $user := dig "runAsUser" (dig "runAsUser" "" ($values.securityContext | default dict)) $context -}}
  {{- $_ := set $context "runAsNonRoot" (ne (toString $user) "0") -}}
{{- end -}}
{{- toYaml $context -}}
{{- end -}}
