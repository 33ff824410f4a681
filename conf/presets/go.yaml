description: Fetching modules from your Go proxy
environment:
  - GOPROXY={{go.url}}
  - GOSUMDB
  - GONOSUMDB
  - GOPRIVATE
---
version: 1
network_policies:
  go:
    binaries:
      - { path: "**/go", inherit: false }
    endpoints:
      - { host: "{{go.host}}", port: {{go.port}}, protocol: rest, access: read-only }
      - { host: "{{go_checksums.host}}", port: {{go_checksums.port}}, protocol: rest, access: read-only }
      - host: "{{go_files.host}}"
        port: {{go_files.port}}
        protocol: rest
        rules:
          - allow: { method: GET, path: "{{go_files.path}}/**" }
