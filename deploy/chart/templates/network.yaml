{{- $ports := include "postern.ports" . | fromYaml }}
{{- $proxy := list . "proxy" }}
{{- $review := list . "review" }}
{{- $namespaces := include "postern.namespaces" . | fromJson | values | uniq | sortAlpha }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" $proxy | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "postern.selector" $proxy | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # The canary is open to all here, so that only an agent's own fence can block it.
    - ports: [{port: {{ $ports.canary }}}, {port: {{ $ports.metrics }}}]
    {{- range $namespaces }}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ . | quote }}}
      ports: [{port: {{ $ports.channel }}}]
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-review
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" $review | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "postern.selector" $review | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ $ports.metrics }}}]
    - from:
        - podSelector:
            matchLabels: {{- include "postern.selector" $proxy | nindent 14 }}
      ports: [{port: {{ $ports.review }}}]
{{- range $namespaces }}
---
# The fence. It does not open DNS, since the cluster's resolver would carry data out in the names it is asked for.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}-fence
  namespace: {{ . | quote }}
  labels: {{- include "postern.labels" (list $ "agent") | nindent 4 }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "postern.selector" $proxy | nindent 14 }}
      ports: [{port: {{ $ports.channel }}}]
{{- end }}
