"""Figures for pods with volumes, and for pods that differ only in their names.

Each part yields rows: what, measured, target, and whether that is met.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterable
from statistics import median

import hard_workloads
import race
import workloads
from controlplane import ControlPlane
from hard_workloads import with_metadata
from harness import BERTH
from workloads import HOST, ZONE

VOLUME_WORKLOADS = ("bound-volumes", "storage-capacity", "local-volumes")


def cpu_us_per_pod(objects: Iterable[dict], runs: int = 3) -> float:
    """The median, of `simulate`'s scheduling alone. Every pod must find a node."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        workloads.write_list(objects, file)
        file.flush()
        outputs = [json.loads(subprocess.check_output([BERTH, "simulate", "-f", file.name, "-o", "json"],
                                                      stderr=subprocess.DEVNULL)) for _ in range(runs)]
    assert not any(output["unschedulable"] for output in outputs)
    return median(output["stats"]["scheduleCpuSeconds"] / len(output["placements"]) * 1e6 for output in outputs)


def pod_with_many_terms(count: int) -> dict:
    """Each term selects every other pod, in every namespace. A third of the keys are labels that no node has."""
    def term(index: int) -> dict:
        selector = {"matchExpressions": [{"key": f"label-{index}", "operator": "DoesNotExist"}]}
        key = [HOST, ZONE, f"example.com/key-{index}"][index % 3]
        return {"weight": 1 + index % 100,
                "podAffinityTerm": {"topologyKey": key, "labelSelector": selector, "namespaceSelector": {}}}

    terms = {"preferredDuringSchedulingIgnoredDuringExecution": [term(i) for i in range(count)]}
    return workloads.pod("many-terms", "odd", nodeName="node-0", affinity={"podAntiAffinity": terms})


def job(nodes: int, pods: int, indexed: bool) -> list[dict]:
    def member(index: int) -> dict:
        labels = {"app": "job"} | ({"batch.kubernetes.io/job-completion-index": str(index)} if indexed else {})
        return with_metadata(workloads.pod(f"job-{index}", "job"), labels=labels)

    return [*map(workloads.node, range(nodes)), *map(member, range(pods))]


def engine(nodes: int = 5000):
    for name in VOLUME_WORKLOADS:
        small, large = (cpu_us_per_pod(hard_workloads.cluster(name, size, nodes // 2)) for size in (nodes, 10 * nodes))
        yield (f"Ten times the nodes and volumes, `{name}`",
               f"{small:.0f} µs a pod, then {large:.0f}: {large / small:.1f}×", "at most 12×", large <= 12 * small)
    for name, indexed in (("replicas", False), ("an indexed Job", True)):
        objects = job(nodes, 4 * nodes, indexed)
        alone, beside = cpu_us_per_pod(objects), cpu_us_per_pod([*objects, pod_with_many_terms(600)])
        yield (f"Pods of {name} beside one with 600 affinity terms",
               f"{beside:.1f} µs a pod against {alone:.1f} without it: {beside / alone:.1f}×", "under 10×",
               beside < 10 * alone)


def drain(plane: ControlPlane, contestant: str, pods: list[dict]) -> dict:
    """Starts the contestant on a backlog of these pods, and removes them afterwards."""
    plane.create_all(pods)
    figures = race.schedule(plane, contestant, len(pods))
    for pod in pods:
        plane.remove(pod)
    time.sleep(2)  # The API server finishes the killed scheduler's requests.
    return figures


def live(nodes: int = 3000, count: int = 3000, turns: int = 3):
    """The contestants take turns on one control plane, since filling it takes minutes."""
    objects = list(hard_workloads.cluster("bound-volumes", nodes, count))

    def is_pending(obj: dict) -> bool:
        return obj["kind"] == "Pod" and "nodeName" not in obj["spec"]

    with ControlPlane() as plane:
        plane.create_all(obj for obj in objects if not is_pending(obj))
        pods = list(filter(is_pending, objects))
        runs = [[drain(plane, each, pods) for each in ("kube", f"{BERTH} run")] for _ in range(turns)]
    kube, ours = ({key: median(run[key] for run in side) for key in side[0]} for side in zip(*runs))
    yield (f"Live, bound volumes on {nodes:,} nodes: CPU, start-up included",
           f"{ours['cpu_s']} s against {kube['cpu_s']}: 1/{kube['cpu_s'] / ours['cpu_s']:.0f}", "1/30",
           30 * ours["cpu_s"] <= kube["cpu_s"])
    yield (f"Live, bound volumes on {nodes:,} nodes: first Binding",
           f"after {ours['first_bind_s']} s against {kube['first_bind_s']}", "sooner",
           ours["first_bind_s"] < kube["first_bind_s"])
