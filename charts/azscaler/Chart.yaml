apiVersion: v2
name: azscaler
description: The stock Kubernetes cluster-autoscaler, with azscaler as its Azure backend
type: application
# `make dist` replaces both versions.
version: 0.0.0
appVersion: dev
# 1.30 is the oldest autoscaler that azscaler speaks to. Native sidecars are on by then.
kubeVersion: ">=1.30.0-0"
home: https://github.com/azscaler/azscaler
keywords: [autoscaler, azure]
