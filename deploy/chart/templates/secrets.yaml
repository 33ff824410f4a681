{{- if .Values.generateSecrets }}
{{- $name := .Release.Name }}
{{- $labels := include "postern.labels" (list . "proxy") }}
{{- /* The key and the authorities are kept over upgrades. Each upgrade issues the certificates anew, for a year. */}}
{{- $key := dig "data" "serve.key" (randBytes 32) (lookup "v1" "Secret" .Release.Namespace (print $name "-key")) }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (print $name "-authorities")).data | default dict }}
{{- $authorities := dict }}
{{- range list "server" "client" }}
{{- if hasKey $kept (print . ".key") }}
{{- $_ := set $authorities . (buildCustomCert (get $kept (print . ".crt")) (get $kept (print . ".key"))) }}
{{- else }}
{{- $_ := set $authorities . (genCA (printf "Postern %s authority" .) 3650) }}
{{- end }}
{{- end }}
{{- $names := list "postern" (printf "%s.%s.svc" $name .Release.Namespace) }}
{{- $server := genSignedCert "postern" nil $names 365 $authorities.server }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-key
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
data:
  serve.key: {{ $key | quote }}
---
# No pod mounts this one.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-authorities
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
data:
  {{- range $side, $authority := $authorities }}
  {{ $side }}.crt: {{ b64enc $authority.Cert }}
  {{ $side }}.key: {{ b64enc $authority.Key }}
  {{- end }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}-tls
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
data:
  tls.crt: {{ b64enc $server.Cert }}
  tls.key: {{ b64enc $server.Key }}
  ca.crt: {{ b64enc $authorities.client.Cert }}
{{- range $workload, $namespace := include "postern.namespaces" . | fromJson }}
{{- $identity := (get $.Values.workloads $workload).identity | default $workload }}
{{- $client := genSignedCert $identity nil nil 365 $authorities.client }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}-{{ $workload }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "postern.labels" (list $ "agent") | nindent 4 }}
data:
  tls.crt: {{ b64enc $client.Cert }}
  tls.key: {{ b64enc $client.Key }}
  ca.crt: {{ b64enc $authorities.server.Cert }}
{{- end }}
{{- end }}
