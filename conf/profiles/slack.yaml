id: slack
description: Slack's Web API
credentials:
  - name: bot_token
    env_vars: [SLACK_BOT_TOKEN]
    form_fields: [token]
  - name: app_token
    env_vars: [SLACK_APP_TOKEN]
  - name: user_token
    env_vars: [SLACK_USER_TOKEN]
token_urls:
  - https://slack.com/api/oauth.v2.access
endpoints:
  - host: slack.com
    port: 443
    path: /api/**
    protocol: rest
    access: read-write
binaries: ["/**"]
