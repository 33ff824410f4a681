description: Fetching crates from your Cargo registry
# No variable can replace a source, but Cargo reads this file from any directory.
files_if_configured: cargo
files:
  /.cargo/config.toml: |
    [source.crates-io]
    replace-with = "postern"
    [source.postern]
    registry = "sparse+{{cargo.url}}"
---
version: 1
network_policies:
  cargo:
    binaries:
      - { path: "**/cargo", inherit: false }
    endpoints:
      - { host: "{{cargo.host}}", port: {{cargo.port}}, protocol: rest, access: read-only }
      - { host: "{{cargo_files.host}}", port: {{cargo_files.port}}, protocol: rest, access: read-only }
