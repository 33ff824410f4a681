description: The same, and pushing, issues and pull requests
includes: github
---
version: 1
network_policies:
  github-write:
    binaries:
      - { path: "**/git-remote-http{,s}", inherit: false }
      - { path: "**/gh", inherit: false }
      - { path: "**/curl", inherit: false }
    endpoints:
      - host: github.com
        port: 443
        protocol: rest
        rules:
          - allow: { method: POST, path: "/*/*/git-receive-pack" }
      - host: api.github.com
        port: 443
        protocol: rest
        rules:
          - allow: { method: POST, path: "/repos/*/*/{issues,pulls}" }
          - allow: { method: POST, path: "/repos/*/*/{issues,pulls}/**" }
          - allow: { method: PATCH, path: "/repos/*/*/{issues,pulls}/**" }
      - host: api.github.com
        port: 443
        path: /graphql
        protocol: graphql
        rules:
          - allow:
              operation_type: mutation
              fields:
                - "{create,update,close,reopen}{Issue,PullRequest}"
                - addComment
                - addPullRequestReview
                - addLabelsToLabelable
                - markPullRequestReadyForReview
                - requestReviews
