{{- define "postern.ports" -}}
{channel: 8443, canary: 8444, review: 8445, metrics: 9464}
{{- end }}

{{/* These take (list $ COMPONENT), which is "proxy" or "review". */}}
{{- define "postern.selector" -}}
app.kubernetes.io/name: postern
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "postern.labels" -}}
{{ include "postern.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* A JSON object: each workload's namespace. */}}
{{- define "postern.namespaces" -}}
{{- $all := dict }}
{{- range $name, $workload := .Values.workloads }}
{{- $namespace := $workload.namespace | default "agents" }}
{{- if eq $namespace $.Release.Namespace }}
{{- fail (printf "the workload %s needs a namespace other than the proxy's, where a pod could mount the credentials" $name) }}
{{- end }}
{{- $_ := set $all $name $namespace }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* A file's content, from text or a mapping, as one YAML value. */}}
{{- define "postern.file" -}}
{{ kindIs "string" . | ternary . (toYaml .) | toJson }}
{{- end }}

{{- define "postern.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "postern.container" -}}
name: postern
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - {name: POSTERN_HOME, value: /var/lib/postern/state}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 1
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
{{- end }}

{{- define "postern.mounts" -}}
- {name: config, mountPath: /etc/postern/config, readOnly: true}
- {name: key, mountPath: /etc/postern/key, readOnly: true}
- {name: run, mountPath: /run/postern}
- {name: state, mountPath: /var/lib/postern}
{{- end }}

{{- define "postern.volumes" -}}
- name: config
  configMap: {name: {{ .Release.Name | quote }}}
- name: key
  secret: {secretName: {{ .Release.Name }}-key, defaultMode: 0440}
- name: run
  emptyDir: {medium: Memory}
{{- end }}
