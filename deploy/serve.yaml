## postern serve --config /etc/postern/serve.yaml
## Every key is optional. Remove one # to switch a line on. Relative paths start at this file's folder.

socket: /run/postern/postern.sock
log: /var/log/postern/decisions.jsonl
log_rotate_size: 64M
log_keep_size: 1G

## /metrics, /healthz and /readyz; or `off`.
metrics: 127.0.0.1:9464

## How long SIGTERM waits for what is under way.
drain: 30s

## A policy that all traffic must pass, as well as its sandbox's own.
#ceiling: ceiling.yaml

## Authorities to trust for servers, beside the system's.
#upstream_ca: internal-ca.pem

## Without `users`, everyone may start sandboxes.
#groups:
#  admins: [postern-admins]
#  reviewers: [security]
#  users: [developers]

## Entries of the proxy's own store (postern secret add), and who may attach each with --provider.
#credentials:
#  github-bot:
#    users: [alice]
#    groups: [developers]

## For each sandbox. These are the defaults.
#limits:
#  connections: 8192
#  requests: 8192
#  requests_per_second: 200000
#  buffered_bytes: 256M
#  names_per_minute: 4096
#  sandboxes_per_user: 1024

## For every sandbox, whatever its user asks for. Only an administrator can end such a quarantine.
#sentinel:
#  mode: required
#  quarantine: true

## A corporate proxy that traffic leaves through.
#upstream_proxy:
#  url: http://proxy.example.com:3128
#  user: postern
#  password_file: upstream.password
#  ca: corporate-ca.pem
#  except: [internal.example.com, 10.0.0.0/8]

## A listener for programs that set HTTPS_PROXY and run in no sandbox.
#explicit_proxy:
#  listen: 127.0.0.1:3128
#  clients:
#    ci:
#      password_file: ci.password
#      policy: ci.yaml
#      providers: [github-bot]

## With replicas: `listen` on the one instance that keeps their reviews, and `instance` on each of them.
#review:
#  instance: review.internal:8445

## A port that `postern run --fence` expects to find blocked.
#canary: 0.0.0.0:8444
