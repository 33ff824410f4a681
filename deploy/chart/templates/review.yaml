{{- $ports := include "postern.ports" . | fromYaml }}
{{- $review := list . "review" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-review
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" $review | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name }}-review
  selector:
    matchLabels: {{- include "postern.selector" $review | nindent 6 }}
  template:
    metadata:
      labels: {{- include "postern.labels" $review | nindent 8 }}
      annotations:
        postern/restart-for: {{ printf "ipv6=%v" .Values.service.ipv6 | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "postern.pod" . | nindent 6 }}
      containers:
        - {{- include "postern.container" . | nindent 10 }}
          command: [/postern/postern, serve, --config, /etc/postern/config/review.yaml]
          ports:
            - {name: review, containerPort: {{ $ports.review }}}
            - {name: metrics, containerPort: {{ $ports.metrics }}}
          resources: {{ toJson .Values.review.resources }}
          volumeMounts: {{- include "postern.mounts" . | nindent 12 }}
      volumes: {{- include "postern.volumes" . | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.review.storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.review.storage | quote }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-review
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" $review | nindent 4 }}
spec:
  selector: {{- include "postern.selector" $review | nindent 4 }}
  ports:
    - {name: review, port: {{ $ports.review }}, targetPort: review}
