description: Claude Code, with Anthropic's API
environment:
  # No telemetry or update checks, which would only be denied.
  - CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
  # Lets root pass --dangerously-skip-permissions.
  - IS_SANDBOX=1
---
version: 1
network_policies:
  claude-code:
    # The commands that the agent runs do not get its rights.
    binaries:
      - { path: "**/claude", inherit: false }
      - { path: "**/claude.exe", inherit: false }
      - { path: "**/claude/versions/*", inherit: false }
    endpoints:
      - host: api.anthropic.com
        port: 443
        protocol: rest
        rules:
          - allow: { method: POST, path: /v1/messages }
          - allow: { method: POST, path: /v1/messages/count_tokens }
          - allow: { method: GET, path: /v1/models }
          - allow: { method: GET, path: /api/hello }
          # An organisation's managed settings and limits
          - allow: { method: GET, path: "/api/claude_code/**" }
