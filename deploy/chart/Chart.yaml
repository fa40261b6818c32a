apiVersion: v2
name: berth
description: A Kubernetes scheduler for large clusters, with ResourcePolicy
version: 0.2.0
appVersion: 0.2.0
