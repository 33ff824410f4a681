id: aws
description: S3 and Bedrock, signed again outside the sandbox, with fixed keys or an assumed role
credentials:
  - name: access_key_id
    env_vars: [AWS_ACCESS_KEY_ID]
    required: true
    placeholder_prefix: ASIA
    refresh:
      strategy: aws_sts_assume_role
      additional_outputs:
        - { output: secret_access_key, credential: secret_access_key }
        - { output: session_token, credential: session_token }
      material:
        - { name: role_arn, required: true }
        - { name: session_name }
        - { name: external_id }
        - { name: aws_region }
        - { name: aws_access_key_id }
        - { name: aws_secret_access_key, secret: true }
        - { name: aws_session_token, secret: true }
  - name: secret_access_key
    env_vars: [AWS_SECRET_ACCESS_KEY]
    required: true
  - name: session_token
    env_vars: [AWS_SESSION_TOKEN]
# STS and IAM are left out, because their replies hold new keys.
endpoints:
  - { host: s3.amazonaws.com, port: 443 }
  - { host: "*.s3.amazonaws.com", port: 443 }
  - { host: s3.*.amazonaws.com, port: 443 }
  - { host: "*.s3.*.amazonaws.com", port: 443 }
  - { host: bedrock-runtime.*.amazonaws.com, port: 443 }
binaries: ["/**"]
