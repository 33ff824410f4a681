description: Installing from your npm registry
environment:
  - npm_config_registry={{npm.url}}
---
version: 1
network_policies:
  npm:
    binaries:
      - { path: "**/{node,nodejs,bun,pnpm}", inherit: false }
    endpoints:
      - host: "{{npm.host}}"
        port: {{npm.port}}
        protocol: rest
        allow_encoded_slash: true # a scoped package is @scope%2Fname
        rules:
          - allow: { method: GET, path: "/**" }
          - allow: { method: POST, path: "{{npm.path}}/-/npm/v1/security/**" }
