{{- $ports := include "postern.ports" . | fromYaml }}
{{- $proxy := list . "proxy" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" $proxy | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "postern.selector" $proxy | nindent 6 }}
  template:
    metadata:
      labels: {{- include "postern.labels" $proxy | nindent 8 }}
      annotations:
        # These take a restart. The rest of the configuration is reloaded.
        postern/restart-for: {{ pick .Values.config "log" "log_rotate_size" "log_keep_size" | list .Values.workers .Values.service.ipv6 | toJson | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "postern.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 10 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "postern.selector" $proxy | nindent 14 }}
      containers:
        - {{- include "postern.container" . | nindent 10 }}
          command: [/postern/postern, serve, --config, /etc/postern/config/serve.yaml]
          ports:
            - {name: channel, containerPort: {{ $ports.channel }}}
            - {name: canary, containerPort: {{ $ports.canary }}}
            - {name: metrics, containerPort: {{ $ports.metrics }}}
          lifecycle:
            # The Service must have dropped this replica before it tells its sandboxes to move.
            preStop: {sleep: {seconds: 5}}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            {{- include "postern.mounts" . | nindent 12 }}
            - {name: tls, mountPath: /etc/postern/tls, readOnly: true}
            {{- if .Values.credentials }}
            - {name: credentials, mountPath: /etc/postern/credentials, readOnly: true}
            {{- end }}
      volumes:
        {{- include "postern.volumes" . | nindent 8 }}
        - name: state
          emptyDir: {}
        - name: tls
          secret: {secretName: {{ .Release.Name }}-tls, defaultMode: 0440}
        {{- with .Values.credentials }}
        - name: credentials
          projected:
            defaultMode: 0440
            sources:
              {{- range $name, $credential := . }}
              - secret:
                  name: {{ $credential.secret | quote }}
                  items: [{key: {{ $credential.key | quote }}, path: {{ $name | quote }}}]
              {{- end }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" $proxy | nindent 4 }}
spec:
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ . | quote }}
  {{- end }}
  selector: {{- include "postern.selector" $proxy | nindent 4 }}
  ports:
    - {name: channel, port: {{ $ports.channel }}, targetPort: channel}
    - {name: canary, port: {{ $ports.canary }}, targetPort: canary}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" $proxy | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "postern.selector" $proxy | nindent 6 }}
{{- if .Values.autoscaling.enabled }}
{{- if lt (int .Values.autoscaling.maxReplicas) (int .Values.replicas) }}
{{- fail "`autoscaling.maxReplicas` is less than `replicas`" }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" $proxy | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name | quote }}}
  minReplicas: {{ .Values.replicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .Values.autoscaling.cpuPercent }}}
  behavior:
    # Each replica that goes moves its sandboxes.
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}
