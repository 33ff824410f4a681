id: openai
description: The OpenAI API
credentials:
  - name: api_key
    env_vars: [OPENAI_API_KEY, CODEX_API_KEY]
    required: true
token_urls:
  - https://auth.openai.com/oauth/token
endpoints:
  - host: api.openai.com
    port: 443
  # Codex lists its models here, with the same key.
  - host: chatgpt.com
    port: 443
    path: /backend-api/codex/models
    protocol: rest
    access: read-only
binaries: ["/**"]
