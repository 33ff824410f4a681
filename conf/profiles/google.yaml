id: google
description: Gemini and Vertex AI, with an API key, a service account or gcloud's login
credentials:
  - name: api_key
    env_vars: [GEMINI_API_KEY, GOOGLE_API_KEY]
  - name: service_account_token
    env_vars: [GOOGLE_OAUTH_ACCESS_TOKEN, CLOUDSDK_AUTH_ACCESS_TOKEN]
    placeholder_prefix: ya29.
    refresh:
      strategy: google_service_account_jwt
      token_url: https://oauth2.googleapis.com/token
      scopes: [https://www.googleapis.com/auth/cloud-platform]
      material:
        - { name: client_email, required: true }
        - { name: private_key, required: true, secret: true }
        - { name: subject }
  - name: user_token
    env_vars: [GOOGLE_OAUTH_ACCESS_TOKEN, CLOUDSDK_AUTH_ACCESS_TOKEN]
    placeholder_prefix: ya29.
    refresh:
      strategy: oauth2_refresh_token
      token_url: https://oauth2.googleapis.com/token
      material:
        - { name: client_id, required: true }
        - { name: client_secret, required: true, secret: true }
        - { name: refresh_token, required: true, secret: true }
discovery:
  credentials: [api_key, service_account_token]
# Cloud Storage is left out, because a stranger's bucket could log a token.
endpoints:
  - { host: generativelanguage.googleapis.com, port: 443 }
  - { host: aiplatform.googleapis.com, port: 443 }
  - { host: "*-aiplatform.googleapis.com", port: 443 }
binaries: ["/**"]
