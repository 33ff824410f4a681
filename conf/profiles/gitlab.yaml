id: gitlab
description: Reading from GitLab's API, and git fetch. A policy's rules can allow more
credentials:
  - name: token
    env_vars: [GITLAB_TOKEN, GITLAB_ACCESS_TOKEN]
    required: true
environment:
  GIT_CONFIG_PARAMETERS: >-
    'credential.https://gitlab.com.helper=!printf "username=oauth2\npassword=%s\n" "$GITLAB_TOKEN" #'
token_urls:
  - https://gitlab.com/oauth/token
  - https://gitlab.com/jwt/auth
endpoints:
  - host: gitlab.com
    port: 443
    protocol: rest
    allow_encoded_slash: true # the API names a project as group%2Fproject
    rules:
      - allow: { method: GET, path: "/**" }
      - allow: { method: POST, path: "/**/git-upload-pack" }
  - host: gitlab.com
    port: 443
    path: /api/graphql
    protocol: graphql
    access: read-only
binaries: ["/**"]
