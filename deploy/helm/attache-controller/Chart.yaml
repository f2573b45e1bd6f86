apiVersion: v2
name: attache-controller
description: Serves ToolGateway and ToolServer resources with attache.
type: application
kubeVersion: ">=1.30.0-0"
version: 0.1.0
