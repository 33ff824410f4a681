id: anthropic
description: The Anthropic API, with an API key or a subscription's token
credentials:
  - name: api_key
    env_vars: [ANTHROPIC_API_KEY]
  - name: auth_token
    env_vars: [ANTHROPIC_AUTH_TOKEN]
  - name: oauth_token
    env_vars: [CLAUDE_CODE_OAUTH_TOKEN]
token_urls:
  - https://api.anthropic.com/v1/oauth/token
  - https://console.anthropic.com/v1/oauth/token
  - https://platform.claude.com/v1/oauth/token
endpoints:
  - host: api.anthropic.com
    port: 443
binaries: ["/**"]
