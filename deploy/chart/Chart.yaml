apiVersion: v2
name: postern
description: An egress proxy that fences AI agents' pods and keeps their credentials out of reach
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
