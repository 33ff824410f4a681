description: Codex, with OpenAI's API
files:
  # No telemetry or plug-in catalogue, which would only be denied.
  ~/.codex/config.toml: |
    check_for_update_on_startup = false
    [analytics]
    enabled = false
    [features]
    plugins = false
---
version: 1
network_policies:
  codex:
    # The commands that the agent runs do not get its rights.
    binaries:
      - { path: "**/codex", inherit: false }
      - { path: "**/codex-*-linux-{musl,gnu}", inherit: false }
    endpoints:
      - host: api.openai.com
        port: 443
        protocol: rest
        rules:
          # Prompts go over a WebSocket, or else as POSTs.
          - allow: { method: GET, path: /v1/responses }
          - allow: { method: POST, path: /v1/responses }
          - allow: { method: POST, path: /v1/responses/compact }
          - allow: { method: GET, path: /v1/models }
      - host: chatgpt.com
        port: 443
        protocol: rest
        rules:
          - allow: { method: GET, path: /backend-api/codex/models }
