"""A fleet as people really have one, as a dump would show it. Usage: fleet.py NODES [SEED] > cluster.json

Everything grows with the nodes. For each 100 there are 40 namespaces with 300 Helm releases, whose charts and labels
repeat. Pods have sidecars, and releases have Services, budgets, policies and volumes. There are also DaemonSets, gangs,
device claims, replicas that are about to be placed, and a backlog that fits nowhere.
"""

import itertools
import random
import sys

import devices
import gangs
import manifests
from hard_workloads import Objects, attach_limit, make, storage_class, with_claim, with_metadata
from harness import POLICY_API, unit
from workloads import HOST, ZONE, node, pod, write_list

CHARTS = ["api", "web", "worker", "redis", "postgresql", "kafka", "nginx", "exporter"]
STATEFUL = {"redis", "postgresql", "kafka"}
DAEMONS = ["logs", "metrics", "network"]
PROXY = {"name": "proxy", "image": "proxy:1", "restartPolicy": "Always",
         "resources": {"requests": {"cpu": "10m", "memory": "40Mi"}}}


def workload(kind: str, name: str, namespace: str, labels: dict, spec: dict, **fields) -> dict:
    template = {"metadata": {"labels": labels | {"app.kubernetes.io/managed-by": "Helm"}}, "spec": spec}
    return make("apps/v1", kind, name, namespace,
                spec={"selector": {"matchLabels": labels}, "template": template, **fields})


def running(owner: dict, hosts: list[int]) -> Objects:
    namespace = owner["metadata"]["namespace"]
    for each in manifests.running(owner, *(f"node-{i}" for i in hosts)):
        yield with_metadata(each, namespace=namespace, uid=f"{namespace}-{each['kind']}-{each['metadata']['name']}")


def release(name: str, chart: str, namespace: str, rng: random.Random, hosts) -> Objects:
    labels = {"app.kubernetes.io/component": "primary", "app.kubernetes.io/instance": name, "app.kubernetes.io/name": chart}
    selector, replicas, is_stuck = {"matchLabels": labels}, rng.choice([1, 2, 2, 3, 3, 6]), rng.random() < 0.04
    spec = pod("", "", 200_000 if is_stuck else rng.choice([50, 100, 250, 500]), rng.choice([128, 512]))["spec"]
    spec["initContainers"] = [PROXY]
    if rng.random() < 0.6:
        spec["affinity"] = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 1, "podAffinityTerm": {"topologyKey": HOST, "labelSelector": selector}}]}}
    if is_stuck or rng.random() < 0.3:
        spec["topologySpreadConstraints"] = [
            {"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]
    yield make("v1", "Service", name, namespace, spec={"selector": labels})
    if rng.random() < 0.5:
        yield make("policy/v1", "PodDisruptionBudget", name, namespace, spec={"selector": selector, "maxUnavailable": 1})
    if rng.random() < 0.1:
        yield make(POLICY_API, "ResourcePolicy", name, namespace,
                   spec={"podSelector": selector, "units": [unit("on-demand", 2, maxCount=replicas), unit("spot", 1)]})
    is_stateful = chart in STATEFUL and not is_stuck
    placed = [] if is_stuck else list(itertools.islice(hosts, replicas - (not is_stateful and rng.random() < 0.2)))
    owner = workload("StatefulSet" if is_stateful else "Deployment", name, namespace, labels, spec, replicas=replicas)
    for each in running(owner, placed):
        if is_stateful and each["kind"] == "Pod":
            each = with_metadata(each, labels=each["metadata"]["labels"] | {
                "statefulset.kubernetes.io/pod-name": each["metadata"]["name"]})
            yield from with_claim_of_namespace(each)
        else:
            yield each


def with_claim_of_namespace(user: dict) -> Objects:
    """As with_claim, but the volume's name has the namespace in it, since releases repeat."""
    volume, claim, user = with_claim(user, int(user["spec"]["nodeName"].removeprefix("node-")) % 3)
    name = f"{user['metadata']['namespace']}-{volume['metadata']['name']}"
    volume["metadata"]["name"] = volume["spec"]["csi"]["volumeHandle"] = claim["spec"]["volumeName"] = name
    yield from (volume, claim, user)


def accelerated(racks: int) -> Objects:
    """Each rack gets a gang, and every second one has pods that claim its devices. One gang in five never fits."""
    yield devices.device_class(devices.GPU)
    for rack in range(racks):
        hosts = gangs.rack(f"rack-{rack}", 4)
        yield from (each | {"spec": {"taints": [{"key": gangs.GPU, "effect": "NoSchedule"}]}} for each in hosts)
        tolerant = {"tolerations": [{"key": gangs.GPU, "operator": "Exists"}]}
        size = 5 if rack % 5 == 4 else 3
        yield gangs.group(f"train-{rack}", size, within="rack")
        yield from gangs.members(f"train-{rack}", size, **tolerant)
        yield from devices.pool(devices.GPU, hosts[0]["metadata"]["name"],
                                [[devices.gpu(i, devices.MODELS[0], devices.VERSIONS[1]) for i in range(4)]])
        for index in range(4 * (rack % 2)):
            claim = devices.claim(f"serve-{rack}-{index}", "default", devices.exactly(gpu=devices.wanted(devices.GPU)))
            yield from (claim, devices.using(pod(f"serve-{rack}-{index}", "serve", **tolerant), [claim]))


def fleet(nodes: int, seed: int = 0) -> Objects:
    rng, hosts = random.Random(seed), itertools.cycle(range(nodes))
    yield storage_class()
    for index in range(nodes):
        yield from (node(index), attach_limit(index))
    for name in DAEMONS:
        yield from running(workload("DaemonSet", name, "kube-system", {"app": name}, pod("", "", 50, 64)["spec"]),
                           list(range(nodes)))
    # One namespace in twenty has most of the releases, and the others have the same few.
    for tenant in range(nodes * 2 // 5):
        namespace = f"team-{tenant}"
        yield make("v1", "Namespace", namespace)
        for index in range(74 if tenant % 20 == 0 else 4):
            chart = CHARTS[(tenant + index) % len(CHARTS)]
            yield from release(f"{chart}-{index // len(CHARTS)}", chart, namespace, rng, hosts)
    yield from accelerated(nodes // 50)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    write_list(fleet(*map(int, sys.argv[1:])), sys.stdout)
