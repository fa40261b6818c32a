"""A running cluster as `kubectl get -o json` writes it: indented, and mostly of fields that scheduling does not need."""

import json
import uuid

import workloads

STARTED = "2026-01-01T00:00:00Z"
CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


def running_pod(index: int, node: str) -> dict:
    app, token = f"app-{index % 300}", f"kube-api-access-{index}"
    pod = workloads.pod(
        f"{app}-{index}", app, nodeName=node, dnsPolicy="ClusterFirst", priority=0, restartPolicy="Always",
        schedulerName="default-scheduler", serviceAccountName="default", terminationGracePeriodSeconds=30,
        tolerations=[{"effect": "NoExecute", "key": f"node.kubernetes.io/{key}", "operator": "Exists",
                      "tolerationSeconds": 300} for key in ("not-ready", "unreachable")],
        volumes=[{"name": token, "projected": {"defaultMode": 420, "sources": [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"items": [{"key": "ca.crt", "path": "ca.crt"}], "name": "kube-root-ca.crt"}}]}}])
    pod["metadata"] |= {
        "uid": str(uuid.UUID(int=index)), "resourceVersion": str(index), "creationTimestamp": STARTED,
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}]}
    pod["spec"]["containers"][0] |= {
        "env": [{"name": f"SETTING_{number}", "value": f"value {number} of {app}"} for number in range(12)],
        "imagePullPolicy": "IfNotPresent", "terminationMessagePath": "/dev/termination-log",
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10},
        "volumeMounts": [{"mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "name": token, "readOnly": True}]}
    return pod | {"status": {
        "phase": "Running", "startTime": STARTED, "qosClass": "Burstable",
        "conditions": [{"lastProbeTime": None, "lastTransitionTime": STARTED, "status": "True", "type": condition}
                       for condition in CONDITIONS],
        "containerStatuses": [{"containerID": f"containerd://{index:064x}", "image": "pause:3.10", "name": "main",
                               "ready": True, "restartCount": 0, "state": {"running": {"startedAt": STARTED}}}]}}


def write(nodes: int, pods: int, out) -> None:
    items = [*map(workloads.node, range(nodes)), *(running_pod(index, f"node-{index % nodes}") for index in range(pods))]
    items.append(workloads.pod("pending", "web"))
    json.dump({"apiVersion": "v1", "items": items, "kind": "List"}, out, indent=4, sort_keys=True)
