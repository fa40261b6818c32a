apiVersion: v2
name: berth
description: A Kubernetes scheduler for large clusters, with ResourcePolicy
version: 0.1.0
appVersion: 0.1.0
