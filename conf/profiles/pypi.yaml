id: pypi
description: Uploading to the configured Python package repository
credentials:
  - name: token
    env_vars: [TWINE_PASSWORD, UV_PUBLISH_TOKEN]
    required: true
environment:
  TWINE_USERNAME: __token__
  TWINE_REPOSITORY_URL: "{{pypi_upload.url}}"
  UV_PUBLISH_URL: "{{pypi_upload.url}}"
endpoints:
  - host: "{{pypi_upload.host}}"
    port: {{pypi_upload.port}}
    protocol: rest
    rules:
      - allow: { method: GET, path: "/**" }
      - allow: { method: POST, path: "{{pypi_upload.path}}/**" }
binaries: ["/**"]
