description: Installing from your Python package index, with pip or uv
environment:
  - PIP_INDEX_URL={{pypi.url}}
  - UV_DEFAULT_INDEX={{pypi.url}}
  # For an index without TLS. Where there is TLS, Postern itself verifies the server.
  - PIP_TRUSTED_HOST={{pypi.host}}
---
version: 1
network_policies:
  pip:
    binaries:
      - { path: "**/{python,python3*,pypy3*,uv}", inherit: false }
    endpoints:
      - { host: "{{pypi.host}}", port: {{pypi.port}}, protocol: rest, access: read-only }
      - { host: "{{pypi_files.host}}", port: {{pypi_files.port}}, protocol: rest, access: read-only }
