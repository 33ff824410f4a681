id: github
description: Reading from GitHub's API, and git fetch. A policy's rules can allow more
credentials:
  - name: token
    env_vars: [GITHUB_TOKEN, GH_TOKEN]
    required: true
environment:
  GIT_CONFIG_PARAMETERS: >-
    'credential.https://github.com.helper=!printf "username=x-access-token\npassword=%s\n" "$GITHUB_TOKEN" #'
token_urls:
  - https://github.com/login/oauth/access_token
  - https://api.github.com/app/installations/*/access_tokens
endpoints:
  - host: api.github.com
    port: 443
    protocol: rest
    access: read-only
  - host: api.github.com
    port: 443
    path: /graphql
    protocol: graphql
    access: read-only
  - host: github.com
    port: 443
    protocol: rest
    rules:
      - allow: { method: GET, path: "/**" }
      - allow: { method: POST, path: "/**/git-upload-pack" }
binaries: ["/**"]
