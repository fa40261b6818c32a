"""An autoscaler that may grow and shrink the pool "spot": the real Cluster Autoscaler, or a stand-in with its rules."""

import contextlib
import json
import os
import threading
import time

from controlplane import ApiError, ControlPlane, free_port
from harness import node
from workloads import HOST

UNNEEDED_SECONDS = 5


def ready_node(name: str, cpu: str, pool: str) -> dict:
    made = node(name, cpu, pool=pool)
    made["status"]["conditions"] = [{"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]
    return made | {"spec": {"providerID": f"other://{name}"}}


def causes_scale_up(each: dict) -> bool:
    """The rule that Cluster Autoscaler and Karpenter both document, and what each adds to it."""
    spec, status = each["spec"], each["status"]
    is_unschedulable = any((c["type"], c["status"], c.get("reason")) == ("PodScheduled", "False", "Unschedulable")
                           for c in status.get("conditions", []))
    is_wanted = not (spec.get("nodeName") or status.get("nominatedNodeName") or "deletionTimestamp" in each["metadata"])
    for_cluster_autoscaler = spec.get("priority", 0) >= -10
    owners = {owner["kind"] for owner in each["metadata"].get("ownerReferences", [])}
    for_karpenter = not owners & {"DaemonSet", "Node"} and "matchFields" not in json.dumps(spec.get("affinity"))
    return is_unschedulable and is_wanted and for_cluster_autoscaler and for_karpenter


def selects(selector: dict, labels: dict) -> bool:
    def holds(key: str, operator: str, values=()) -> bool:
        return (labels.get(key) in values if operator.endswith("In") else key in labels) != ("Not" in operator)

    return (selector.get("matchLabels", {}).items() <= labels.items()
            and all(holds(**each) for each in selector.get("matchExpressions", [])))


def millicores(each: dict) -> int:
    text = each["spec"]["containers"][0]["resources"]["requests"]["cpu"]
    return int(text[:-1]) if text.endswith("m") else 1000 * int(text)


def fits(each: dict, host: dict, neighbours: list[dict]) -> bool:
    """The stock filters for CPU, node affinity and anti-affinity by hostname. They know nothing of policies."""
    affinity, required = each["spec"].get("affinity", {}), "requiredDuringSchedulingIgnoredDuringExecution"
    terms = affinity.get("nodeAffinity", {}).get(required, {}).get("nodeSelectorTerms", [{}])

    def repels(term: dict, other: dict) -> bool:
        namespaces = term.get("namespaces", [each["metadata"]["namespace"]])
        return (("namespaceSelector" in term or other["metadata"]["namespace"] in namespaces)
                and selects(term["labelSelector"], other["metadata"]["labels"]))

    return (sum(map(millicores, [each, *neighbours])) <= 1000 * int(host["status"]["allocatable"]["cpu"])
            and any(selects(term, host["metadata"]["labels"]) for term in terms)
            and not any(repels(term, other) for term in affinity.get("podAntiAffinity", {}).get(required, [])
                        for other in neighbours))


def place(each: dict, hosts: list[tuple[dict, list[dict]]]) -> bool:
    for host, neighbours in hosts:
        if fits(each, host, neighbours):
            neighbours.append(each)
            return True
    return False


class StandIn:
    def __init__(self, plane: ControlPlane, cpu: str, drains: bool) -> None:
        self.plane, self.cpu, self.drains, self.bought = plane, cpu, drains, 0
        self.unneeded_since: dict[str, float] = {}

    def scan(self) -> None:
        pods, nodes = self.plane.pods(), self.plane.call("GET", "/api/v1/nodes")["items"]

        def hosts() -> list[tuple[dict, list[dict]]]:
            return [(host, [each for each in pods if each["spec"].get("nodeName") == host["metadata"]["name"]])
                    for host in nodes]

        planned = hosts()
        for each in filter(causes_scale_up, pods):
            new = ready_node(f"spot-{self.bought}", self.cpu, "spot")
            if not place(each, planned) and fits(each, new, []):
                self.bought += 1
                planned.append((self.plane.create(new), [each]))
        for host, own in hosts():
            name = host["metadata"]["name"]
            others = [each for each in hosts() if each[0] is not host]
            marks = [each["metadata"].get("annotations", {}).get("cluster-autoscaler.kubernetes.io/safe-to-evict")
                     for each in own]
            can_leave = all(self.drains and place(each, others) for each in own)
            if not name.startswith("spot") or "false" in marks or not can_leave:
                self.unneeded_since.pop(name, None)
            elif time.monotonic() - self.unneeded_since.setdefault(name, time.monotonic()) > UNNEEDED_SECONDS:
                self.plane.remove(node(name))
                for each in own:
                    self.plane.remove(each)


@contextlib.contextmanager
def repeating(task, seconds: float):
    def work() -> None:
        while not stop.wait(seconds):
            with contextlib.suppress(ApiError):
                task()

    stop = threading.Event()
    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def name_hosts(plane: ControlPlane) -> None:
    """The kwok provider leaves the template's hostname on each node, where a kubelet would put the node's own."""
    for each in plane.call("GET", f"/api/v1/nodes?labelSelector={HOST}%3Dspot-template")["items"]:
        name = each["metadata"]["name"]
        plane.call("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"labels": {HOST: name}}})


@contextlib.contextmanager
def cluster_autoscaler(plane: ControlPlane, cpu: str, drains: bool):
    """Runs $CLUSTER_AUTOSCALER with its kwok provider, which makes Node objects from a template."""
    template = ready_node("spot-template", cpu, "spot") | {"spec": {}}
    template["metadata"]["annotations"] = {"cluster-autoscaler.kwok.nodegroup/name": "spot"}
    config = {"apiVersion": "v1alpha1", "readNodesFrom": "configmap", "nodegroups": {"fromNodeLabelKey": "pool"},
              "nodes": {"skipTaint": True}, "configmap": {"name": "kwok-provider-templates"}}
    contents = {"config": config, "templates": {"apiVersion": "v1", "kind": "List", "items": [template]}}
    maps = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"kwok-provider-{key}", "namespace": "default"},
             "data": {key: json.dumps(value)}} for key, value in contents.items()]
    plane.create_all(maps)
    timers = ("scale-down-unneeded-time", "scale-down-delay-after-add", "scale-down-delay-after-delete",
              "unremovable-node-recheck-timeout")
    process = plane.spawn("autoscaler", [
        "env", f"KUBECONFIG={plane.kubeconfig}", "KWOK_PROVIDER_MODE=local", "POD_NAMESPACE=default",
        os.environ["CLUSTER_AUTOSCALER"], f"--kubeconfig={plane.kubeconfig}", "--cloud-provider=kwok",
        "--namespace=default", f"--address=127.0.0.1:{free_port()}", "--leader-elect=false", "--scan-interval=1s",
        *(f"--{timer}={UNNEEDED_SECONDS}s" for timer in timers),
        *([] if drains else ["--scale-down-utilization-threshold=0.01"])])
    try:
        with repeating(lambda: name_hosts(plane), 0.05):
            yield
    finally:
        process.kill()
        process.wait()
        for each in maps:
            plane.remove(each)


def autoscaler(plane: ControlPlane, cpu: str, drains: bool = True):
    """A context in which an autoscaler runs. Its nodes have this much CPU. Unless it drains, it removes only empty ones."""
    if os.environ.get("CLUSTER_AUTOSCALER"):
        return cluster_autoscaler(plane, cpu, drains)
    return repeating(StandIn(plane, cpu, drains).scan, 1)
