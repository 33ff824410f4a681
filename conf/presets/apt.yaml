description: Downloading from this machine's APT sources
for_each_apt_source: true
environment:
  - APT_CONFIG=/.apt/apt.conf
files:
  # The system's own lists and cache cannot be written.
  /.apt/apt.conf: |
    Dir::State "/tmp/apt/";
    Dir::Cache "/tmp/apt/";
    Dir::State::status "/dev/null";
    APT::Sandbox::User "root";
    Acquire::EnableSrvRecords "false";
---
version: 1
network_policies:
  apt:
    binaries:
      - { path: "/usr/lib/apt/methods/*", inherit: false }
    endpoints:
      - { host: "{{apt.host}}", port: {{apt.port}}, protocol: rest, access: read-only }
