"""What queues cost in `simulate`, and live beside CapacityScheduling. Each part yields rows, as in engine.py."""

import json
import os
import time
from contextlib import ExitStack
from statistics import median

import engine
import race
import workloads
from controlplane import ControlPlane, wait_for
from gang_costs import file_of
from gangs import COSCHEDULING, GPU, gpu_node, gpu_pod
from harness import BERTH, berth
from queues import definition_of, elastic_quota, namespace, queue, within


def jobs(team: str, count: int, running: bool = False):
    """Each pod has a label of its own, as the pods of separate Jobs have."""
    for i in range(count):
        where = {"nodeName": f"n-{i // 8}"} if running else {}
        yield from within(team, gpu_pod(f"{team}-{i}", f"{team}-{i}", 1, **where))


def cpu_seconds(file: str, placed: int) -> float:
    result = json.loads(berth("simulate", "-f", file, "-o", "json").stdout)
    assert len(result["placements"]) == placed, len(result["placements"])
    return result["stats"]["scheduleCpuSeconds"]


def teams(count: int, pods: int, variant: str):
    """Ten teams have one parent. With "full", the nodes have room for half of the pods."""
    yield from (gpu_node(f"n-{i}", 5 if "full" in variant else 16) for i in range(engine.NODES))
    if "queues" in variant:
        yield from (queue(f"group-{i}", limit={GPU: 20 * pods // count}) for i in range(count // 10))
        yield from (queue(f"team-{i}", parent=f"group-{i // 10}", guaranteed={GPU: 10 + i % 20}, weight=1 + i % 3,
                          limit={GPU: 2 * pods // count}) for i in range(count))
    for i in range(pods):
        team = f"team-{i % count}"
        yield from within(team, gpu_pod(f"pod-{i}", team, 1))


def borrowers_and_claimants(count: int):
    """Half of the teams have all the nodes, and the others ask for a little more than their guarantees."""
    yield from (gpu_node(f"n-{i}") for i in range(5 * count))
    yield from (queue(f"team-{i}", guaranteed={GPU: 40}) for i in range(count))
    for i in range(40 * count):
        yield from within(f"team-{i % (count // 2)}", gpu_pod(f"old-{i}", "old", 1, nodeName=f"n-{i // 8}"))
    for i in range(25 * count):
        yield from within(f"team-{count // 2 + i % (count // 2)}", gpu_pod(f"new-{i}", "new", 1))


def queue_costs(turns: int = 5):
    count = 4000
    with file_of([*(gpu_node(f"n-{i}") for i in range(count // 8)), queue("old"), queue("new", guaranteed={GPU: count}),
                  *jobs("old", count, running=True), *jobs("new", count)]) as file:
        seconds = median(cpu_seconds(file, count) for _ in range(turns))
    yield "4,000 jobs take back the room of 4,000 on 500 nodes", f"{seconds:.2f} s of CPU", "under 1 s", seconds < 1
    for room, what, placed in (("", "all fit", engine.PODS), ("full", "half fit", engine.PODS // 2)):
        with ExitStack() as stack:
            files = [stack.enter_context(file_of(teams(1000, engine.PODS, room + each))) for each in ("", "queues")]
            results = [[cpu_seconds(file, placed) / engine.PODS * 1e6 for file in files] for _ in range(turns)]
        plain, cost = map(median, zip(*results))
        yield (f"1,000 queues, 50,000 pods, of which {what}",
               f"{cost:.1f} µs a pod against {plain:.1f}: {cost / plain:.2f}", "at most 3", cost <= 3 * plain)
    with file_of(borrowers_and_claimants(1000)) as file:
        seconds = cpu_seconds(file, 20_000)
    yield "500 queues take back 20,000 GPUs from 500 others on 5,000 nodes", f"{seconds:.1f} s of CPU", "", None


def against_capacity_scheduling(nodes: int = 100):
    """COSCHEDULING_SCHEDULER names the scheduler of scheduler-plugins. Both get its documented configuration."""
    if "COSCHEDULING_SCHEDULER" not in os.environ:
        return
    named = {"enabled": [{"name": "CapacityScheduling"}]}
    profile = {"plugins": {"multiPoint": named, "postFilter": named | {"disabled": [{"name": "*"}]}}}
    contestants = {"CapacityScheduling": os.environ["COSCHEDULING_SCHEDULER"], "Berth": f"{BERTH} run --data-dir=ledger"}
    gpus = 8 * nodes
    for name, contestant in contestants.items():
        with ControlPlane() as plane:
            plane.create(definition_of(COSCHEDULING, "ElasticQuota", "Namespaced"))
            plane.create_all(map(namespace, ("old", "new")))
            plane.create_all([*(gpu_node(f"n-{i}") for i in range(nodes)), *jobs("old", gpus, running=True)])
            plane.create_all(elastic_quota(team, gpus // 2, gpus) for team in ("old", "new"))
            process = race.start_scheduler(plane, contestant, profiles=[profile])
            plane.create(workloads.pod("warm-up", "web", 0, 0))
            wait_for(lambda: not plane.pods("fieldSelector=spec.nodeName%3D"), "first Binding", 120, 0.5)
            began, cpu = time.monotonic(), race.cpu_seconds(process.pid)
            plane.create_all(jobs("new", gpus // 2))
            wait_for(lambda: not plane.pods("fieldSelector=spec.nodeName%3D&resourceVersion=0"), "Bindings", 300, 0.25)
            seconds, cpu = time.monotonic() - began, race.cpu_seconds(process.pid) - cpu
            evictions = gpus - len(plane.pods("fieldSelector=metadata.namespace%3Dold"))
        yield (f"{gpus // 2} pods take back half of {nodes} nodes, {name}",
               f"{seconds:.1f} s, {cpu:.2f} s of CPU, {evictions} evictions", "", None)
