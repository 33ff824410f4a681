description: Reading from GitHub with git, gh or curl
---
version: 1
network_policies:
  github:
    binaries:
      - { path: "**/git-remote-http{,s}", inherit: false }
      - { path: "**/gh", inherit: false }
      - { path: "**/curl", inherit: false }
    endpoints:
      - host: github.com
        port: 443
        protocol: rest
        rules:
          - allow: { method: GET, path: "/**" }
          - allow: { method: POST, path: "/*/*/git-upload-pack" }
      - { host: api.github.com, port: 443, protocol: rest, access: read-only }
      - { host: api.github.com, port: 443, path: /graphql, protocol: graphql, access: read-only }
      - { host: codeload.github.com, port: 443, protocol: rest, access: read-only }
      - { host: raw.githubusercontent.com, port: 443, protocol: rest, access: read-only }
      - { host: objects.githubusercontent.com, port: 443, protocol: rest, access: read-only }
      - { host: release-assets.githubusercontent.com, port: 443, protocol: rest, access: read-only }
