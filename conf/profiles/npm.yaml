id: npm
description: Installing from the configured npm registry. A policy's rules can allow publishing
credentials:
  - name: token
    env_vars: [NPM_TOKEN, NODE_AUTH_TOKEN, "npm_config_//{{npm.authority}}{{npm.path}}/:_authToken"]
    required: true
environment:
  npm_config_registry: "{{npm.url}}"
endpoints:
  - host: "{{npm.host}}"
    port: {{npm.port}}
    protocol: rest
    allow_encoded_slash: true # a scoped package is @scope%2Fname
    rules:
      - allow: { method: GET, path: "/**" }
      - allow: { method: POST, path: "{{npm.path}}/-/npm/v1/security/**" }
binaries: ["/**"]
