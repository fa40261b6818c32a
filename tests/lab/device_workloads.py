#!/usr/bin/env python3
"""Clusters of partitioned, shared and network-attached GPUs, for benchmarks and tests.

Usage: device_workloads.py NAME NODES PODS prints one.
"""

import random
import sys
from collections.abc import Iterator

import workloads
from devices import FINALIZER, GPU, G, claim, device_class, exactly, pool, using, wanted, within

# For each profile of a GPU with seven compute units and eight memory slices: its units, slices and first slices.
PROFILES = {"1g": (1, 1, range(7)), "2g": (2, 2, (0, 2, 4)), "3g": (3, 4, (0, 4)), "4g": (4, 4, (0,)), "7g": (7, 8, (0,))}
GATES = "DRAPartitionableDevices=true,DRAConsumableCapacity=true,DRADeviceBindingConditions=true"


def uuid(node: str, index: int) -> str:
    return f"GPU-{node}-{index}"


def plain_gpu(node: str, index: int) -> dict:
    return {"name": f"gpu-{index}", "attributes": {"uuid": {"string": uuid(node, index)}, "index": {"int": index}},
            "capacity": {"memory": {"value": "80Gi"}}}


def shared_gpu(node: str, index: int) -> dict:
    policy = {"default": "10Gi", "validRange": {"min": "1Gi", "step": "1Gi"}}
    return plain_gpu(node, index) | {"allowMultipleAllocations": True,
                                     "capacity": {"memory": {"value": "80Gi", "requestPolicy": policy}}}


def share_of(memory: str) -> dict:
    return wanted(GPU) | {"capacity": {"requests": {"memory": memory}}}


def counters(units: int, first: int, slices: int) -> dict:
    return {"compute": {"value": str(units)}} | {f"slice-{i}": {"value": "1"} for i in range(first, first + slices)}


def partitions(node: str, index: int) -> list[dict]:
    return [{"name": f"gpu-{index}-{profile}-{first}",
             "attributes": {"profile": {"string": profile}, "parentUUID": {"string": uuid(node, index)}},
             "capacity": {"memory": {"value": f"{10 * slices}Gi"}},
             "consumesCounters": [{"counterSet": f"gpu-{index}", "counters": counters(units, first, slices)}]}
            for profile, (units, slices, firsts) in PROFILES.items() for first in firsts]


def partitioned_pool(node: str, gpus: int) -> list[dict]:
    """A slice for each GPU, with its counters and its 14 partitions, as v1.34's API server needs."""
    slices = pool(GPU, node, [partitions(node, i) for i in range(gpus)])
    for index, each in enumerate(slices):
        each["spec"]["sharedCounters"] = [{"name": f"gpu-{index}", "counters": counters(7, 0, 8)}]
    return slices


def partition(profile: str) -> dict:
    return wanted(GPU, 1, f"{G}.profile == '{profile}'")


def in_use(node: str, results: list[dict]) -> dict:
    """One claim for all that the node's earlier pods have."""
    held = claim(f"{node}-in-use", "default", exactly(gpu=wanted(GPU, len(results))))
    held["metadata"]["finalizers"] = [FINALIZER]
    results = [{"request": "gpu", "driver": GPU, "pool": node, **each} for each in results]
    return held | {"status": {"allocation": {"devices": {"results": results},
                                             "nodeSelector": within("matchFields", "metadata.name", node)}}}


def cluster(nodes: int) -> tuple[list[dict], list[str]]:
    made = [workloads.node(index) for index in range(nodes)]
    return [device_class(GPU), *made], [each["metadata"]["name"] for each in made]


def askers(requests: list[dict]) -> Iterator[dict]:
    for index, request in enumerate(requests):
        own = claim(f"pod-{index:06}-gpu", "default", exactly(gpu=request))
        yield own
        yield using(workloads.pod(f"pod-{index:06}", "infer", 100, 256), [own])


def partitioned(nodes: int, pods: int) -> Iterator[dict]:
    """One GPU in 16 is free and one in 16 has a small gap, so most searches fail. About one pod a node fits."""
    rng = random.Random(1)
    objects, names = cluster(nodes)
    yield from objects
    for name in names:
        yield from partitioned_pool(name, 8)
        full = [["7g-0"], ["4g-0", "3g-4"], ["3g-0", "3g-4"], ["2g-0", "2g-2", "3g-4"]]
        layouts = [rng.choices([rng.choice(full), ["4g-0", "2g-4"], []], [14, 1, 1])[0] for _ in range(8)]
        yield in_use(name, [{"device": f"gpu-{i}-{part}"} for i, parts in enumerate(layouts) for part in parts])
    profiles = sorted(rng.choices(list(PROFILES), [8, 3, 2, 1, 1], k=pods), reverse=True)
    yield from askers([partition(each) for each in profiles])


def shared(nodes: int, pods: int) -> Iterator[dict]:
    """Each GPU has two shares, and one in eight has more than 6 GiB left. About one pod a node fits."""
    rng = random.Random(1)
    objects, names = cluster(nodes)
    yield from objects
    for name in names:
        # v1.34's scheduler checks a share against the first device of its slice, so each GPU has a slice of its own.
        yield from pool(GPU, name, [[shared_gpu(name, i)] for i in range(8)])
        used = [rng.randint(20, 60) if rng.random() < 1 / 8 else rng.randint(74, 80) for _ in range(8)]
        yield in_use(name, [{"device": f"gpu-{i}", "shareID": f"00000000-0000-4000-8000-{i:010}{half:02}",
                             "consumedCapacity": {"memory": f"{(total + half) // 2}Gi"}}
                            for i, total in enumerate(used) for half in (0, 1)])
    yield from askers([share_of(f"{each}Gi") for each in sorted(rng.choices([8, 12, 16, 24, 40], k=pods), reverse=True)])


def by_uuid(nodes: int, pods: int) -> Iterator[dict]:
    """Each claim selects one GPU."""
    objects, names = cluster(nodes)
    yield from objects
    for name in names:
        yield from pool(GPU, name, [[plain_gpu(name, i) for i in range(8)]])
    chosen = random.Random(1).sample([uuid(name, i) for name in names for i in range(8)], pods)
    yield from askers([wanted(GPU, 1, f"{G}.uuid == '{each}'") for each in chosen])


def attached(nodes: int, pods: int) -> Iterator[dict]:
    """One pool, with a GPU for each pod, reaches every node."""
    yield from cluster(nodes)[0]
    gpus = [plain_gpu("fabric", i) for i in range(pods)]
    yield from pool(GPU, "fabric", [gpus[i:i + 128] for i in range(0, pods, 128)], allNodes=True)
    yield from askers([wanted(GPU)] * pods)


WORKLOADS = {each.__name__: each for each in (partitioned, shared, by_uuid, attached)}

if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in WORKLOADS:
        raise SystemExit(__doc__)
    workloads.write_list(WORKLOADS[sys.argv[1]](int(sys.argv[2]), int(sys.argv[3])), sys.stdout)
