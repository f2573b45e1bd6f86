apiVersion: v2
name: attache
description: An MCP tool gateway that runs as an Envoy ext_proc sidecar.
type: application
kubeVersion: ">=1.30.0-0"
version: 0.2.0
appVersion: 0.2.0
