# An agent behind Postern, from an image that knows nothing of it. Change the two images, the command after `--`,
# and the Secret, which is RELEASE-WORKLOAD. docs/kubernetes.md says what the cluster must allow.
apiVersion: v1
kind: Pod
metadata:
  name: agent
  namespace: agents
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  hostUsers: false # `procMount: Unmasked` needs it
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: install
      image: localhost/postern:0.1.0
      command: [cp, -R, /postern/., /shared]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: postern, mountPath: /shared}
  containers:
    - name: agent
      image: docker.io/library/node:22
      command:
        - /postern/postern
        - run
        - --remote=$(PROXY):8443
        - --remote-name=postern
        - --remote-cert=/run/postern/tls.crt
        - --remote-key=/run/postern/tls.key
        - --remote-ca=/run/postern/ca.crt
        - --fence=30s
        - --label=pod=$(POD)
        - --
        - sh
      stdin: true
      tty: true
      workingDir: /work
      env:
        - name: PROXY
          valueFrom: {configMapKeyRef: {name: postern, key: address}}
        - name: POD
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - {name: POSTERN_HOME, value: /var/lib/postern/state}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        # Postern makes namespaces and mounts, which the defaults forbid. The agent itself still runs under
        # Postern's own seccomp filter and Landlock rules, and cannot make any.
        seccompProfile: {type: Unconfined}
        appArmorProfile: {type: Unconfined}
        procMount: Unmasked
      volumeMounts:
        - {name: postern, mountPath: /postern, readOnly: true}
        - {name: identity, mountPath: /run/postern, readOnly: true}
        - {name: state, mountPath: /var/lib/postern}
        - {name: work, mountPath: /work}
  volumes:
    - {name: postern, emptyDir: {}}
    - {name: identity, secret: {secretName: postern-coder, defaultMode: 0440}}
    - {name: state, emptyDir: {}}
    - {name: work, emptyDir: {}}
