apiVersion: v2
name: perfkit
description: A continuous profiler on each node
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
