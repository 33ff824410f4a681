{{- $ports := include "postern.ports" . | fromYaml }}
{{- $address := .Values.service.ipv6 | ternary "[::]:%v" "0.0.0.0:%v" }}
{{- $common := dict "key_file" "/etc/postern/key/serve.key" "metrics" (printf $address $ports.metrics) }}

{{- $workloads := dict }}
{{- range $name, $workload := .Values.workloads }}
{{- range $workload.providers }}
{{- if not (hasKey $.Values.credentials .) }}
{{- fail (printf "the workload %s has the provider %s, which is not in `credentials`" $name .) }}
{{- end }}
{{- end }}
{{- $_ := set $workloads $name (set (omit $workload "namespace") "policy" (printf "workload-%s.yaml" $name)) }}
{{- end }}

{{- $credentials := dict }}
{{- range $name, $credential := .Values.credentials }}
{{- $file := printf "/etc/postern/credentials/%s" $name }}
{{- $_ := set $credentials $name (set (omit $credential "secret" "key") "file" $file) }}
{{- end }}

{{- $own := dict "workers" .Values.workers "drain" (printf "%ds" (int .Values.drainSeconds)) "credentials" $credentials
    "canary" (printf $address $ports.canary)
    "review" (dict "instance" (printf "%s-review:%v" .Release.Name $ports.review))
    "remote" (dict "listen" (printf $address $ports.channel) "workloads" $workloads
      "certificate" "/etc/postern/tls/tls.crt" "key" "/etc/postern/tls/tls.key" "client_ca" "/etc/postern/tls/ca.crt") }}
{{- $files := dict }}
{{- range $key, $file := dict "ceiling" (list .Values.ceiling "ceiling.yaml") "boundary" (list .Values.boundary "boundary.yaml")
    "upstream_ca" (list .Values.upstreamCA "upstream-ca.pem") }}
{{- if first $file }}
{{- $_ := set $own $key (last $file) }}
{{- $_ := set $files (last $file) (first $file) }}
{{- end }}
{{- end }}
{{- range $key, $_ := .Values.config }}
{{- if or (hasKey $own $key) (hasKey $common $key) }}
{{- fail (printf "`config.%s` is set by the chart" $key) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" (list . "proxy") | nindent 4 }}
data:
  serve.yaml: | {{- merge $own $common .Values.config (dict "log" "-") | toYaml | nindent 4 }}
  review.yaml: | {{- merge (dict "log" "-" "workers" 1 "review" (dict "listen" (printf $address $ports.review))) $common | toYaml | nindent 4 }}
  {{- range $name, $workload := .Values.workloads }}
  workload-{{ $name }}.yaml: {{ include "postern.file" $workload.policy }}
  {{- end }}
  {{- range $name, $content := $files }}
  {{ $name }}: {{ include "postern.file" $content }}
  {{- end }}
