"""How many GPUs the Fragmentation score leaves unused, what it costs, and how fast moves are planned.

Each part yields rows, as in engine.py. The experiment is that of "Beware of Fragmentation" (Weng et al., USENIX ATC 2023):
pods are offered in a random order until they have asked for all GPUs, and none ends or is tried again.
"""

import csv
import json
import os
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import engine
import gangs
from devices import GPU, claim, device_class, exactly, pool, using, wanted
from gang_costs import file_of
from hard import cpu_seconds
from harness import BERTH, ROOT, berth

PACKING = ["--config", str(ROOT / "examples/pack-gpus.yaml")]
RELEASE = ["--kubernetes-version", "1.36"]
MODEL = "example.com/gpu-model"


class Host(NamedTuple):
    millicores: int
    mebibytes: int
    gpus: int
    model: str


class Job(NamedTuple):
    millicores: int
    mebibytes: int
    gpus: int
    share: int = 1000  # Thousandths of each.
    models: tuple[str, ...] = ()


def offered(hosts: list[Host], jobs: list[Job], seed: int) -> Iterator[Job]:
    rng, left = random.Random(seed), 1000 * sum(host.gpus for host in hosts)
    for job in rng.sample(jobs, len(jobs)) + rng.choices(jobs, k=len(jobs)):
        if (left := left - job.gpus * job.share) < 0:
            return
        yield job


def objects_of(hosts: list[Host], jobs: list[Job], as_devices: bool) -> Iterator[dict]:
    yield from [device_class(GPU)] * as_devices
    for number, host in enumerate(hosts):
        made = gangs.gpu_node(f"node-{number}", 0 if as_devices else host.gpus, **{MODEL: host.model})
        made["status"]["allocatable"] |= {"cpu": f"{host.millicores}m", "memory": f"{host.mebibytes}Mi", "pods": "1000"}
        yield made
        shared = {"allowMultipleAllocations": True, "capacity": {"milli": {"value": "1000"}}}
        if as_devices:
            yield from pool(GPU, f"node-{number}", [[{"name": f"gpu-{i}", **shared} for i in range(host.gpus)]])
    for number, job in enumerate(jobs):
        made = gangs.gpu_pod(f"pod-{number:05}", "job", 0 if as_devices else job.gpus)
        made["spec"]["containers"][0]["resources"]["requests"] = {
            "cpu": f"{job.millicores}m", "memory": f"{job.mebibytes}Mi"}
        if job.models:
            terms = [{"matchExpressions": [{"key": MODEL, "operator": "In", "values": job.models}]}]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
            made["spec"]["affinity"] = {"nodeAffinity": required}
        if job.gpus and as_devices:
            request = wanted(GPU, job.gpus) | {"capacity": {"requests": {"milli": str(job.share)}}}
            yield (own := claim(f"pod-{number:05}", "default", exactly(gpu=request)))
            using(made, [own])
        yield made


def waste(hosts: list[Host], jobs: list[Job], seeds: int, *flags: str) -> tuple[float, float]:
    """The percentages of the GPUs that stay unallocated, and of the 8-GPU pods that are placed."""
    unallocated, large, large_placed = [], 0, 0
    for seed in range(seeds):
        asking = list(offered(hosts, jobs, seed))
        with file_of(objects_of(hosts, asking, any(job.gpus and job.share < 1000 for job in jobs))) as file:
            result = json.loads(berth("simulate", "-f", file, "-o", "json", *RELEASE, *flags).stdout)
        placed = [asking[int(each["pod"][-5:])] for each in result["placements"]]
        unallocated.append(100 - sum(job.gpus * job.share for job in placed) / sum(host.gpus for host in hosts) / 10)
        large += sum(job.gpus == 8 for job in asking)
        large_placed += sum(job.gpus == 8 for job in placed)
    return mean(unallocated), 100 * large_placed / large


def on_the_trace():
    """BERTH_GPU_TRACE names a folder with the CSV files of Alibaba's cluster-trace-gpu-v2023."""
    def rows(name: str) -> list[dict]:
        with open(Path(os.environ["BERTH_GPU_TRACE"]) / name) as file:
            return list(csv.DictReader(file))

    if "BERTH_GPU_TRACE" not in os.environ:
        return
    hosts = [Host(int(row["cpu_milli"]), int(row["memory_mib"]), int(row["gpu"]), row["model"])
             for row in rows("openb_node_list_all_node.csv") if int(row["gpu"])]
    for shares, models, most in ((True, False, 4.77), (True, True, 12.16), (False, False, 0.11), (False, True, 10.2)):
        jobs = [Job(int(row["cpu_milli"]), int(row["memory_mib"]), int(row["num_gpu"]),
                    int(row["gpu_milli"]) if shares else 1000,
                    tuple(row["gpu_spec"].split("|")) if models and row["gpu_spec"] else ())
                for row in rows("openb_pod_list_gpuspec33.csv")]
        unallocated, large = waste(hosts, jobs, 10, *PACKING)
        yield (f"{'Shared' if shares else 'Whole'} GPUs{', with models' * models}",
               f"{unallocated:.2f}% unallocated; {large:.0f}% of 8-GPU pods placed",
               f"{most}%{'; 90%' * (not models)}", unallocated <= most and (models or large >= 90))


def made_up(sizes: dict[float, int], picky: float = 0, nodes: int = 300) -> tuple[list[Host], list[Job]]:
    """`sizes` weighs numbers of GPUs. A `picky` part of the pods needs the model of a third of the nodes."""
    def job(size: float) -> Job:
        cores = rng.choice((4, 8, 12, 16)) * (size or 1)
        return Job(int(1000 * cores), int(4096 * cores), int(max(size, size > 0)), int(1000 * min(size, 1)),
                   ("new",) if size and rng.random() < picky else ())

    rng = random.Random(0)
    kinds = [Host(96_000, 768 << 10, 8, "new"), Host(128_000, 768 << 10, 8, "old"), Host(48_000, 256 << 10, 4, "old")]
    return kinds * (nodes // 3), [job(size) for size in rng.choices(list(sizes), sizes.values(), k=20 * nodes)]


INFERENCE = {0: 10, 0.1: 10, 0.25: 20, 0.3: 15, 0.5: 20, 0.7: 10, 1: 14, 8: 1}
TRAINING = {0: 10, 1: 40, 2: 20, 4: 20, 8: 10}


def on_other_mixes():
    for name, mix in (("Mostly shares", made_up(INFERENCE)), ("Mostly several GPUs", made_up(TRAINING)),
                      ("The same, and three in ten need one model", made_up(TRAINING, 0.3))):
        own, default = waste(*mix, 3, *PACKING), waste(*mix, 3)
        yield (name, f"{own[0]:.2f}% unallocated; {own[1]:.0f}% of 8-GPU pods placed",
               f"the default profile's {default[0]:.2f}% and {default[1]:.0f}%",
               own[0] <= default[0] and own[1] >= default[1])


def cost_of_the_score(turns: int = 3):
    """What the score adds to a pod's cost under the default profile, in scans as hard.py counts them."""
    with engine.cluster_file("unique", engine.NODES, 10_000) as unique:
        for name, sizes in (("whole GPUs", TRAINING), ("shares", INFERENCE)):
            hosts, jobs = made_up(sizes, 0.3, engine.NODES)
            with file_of(objects_of(hosts, jobs[:10_000], sizes is INFERENCE)) as file:
                runs = [(cpu_seconds(unique), cpu_seconds(file, *RELEASE), cpu_seconds(file, *RELEASE, *PACKING))
                        for _ in range(turns)]
            scan, default, own = (100 * median(each) for each in zip(*runs))
            yield (f"A pod under Fragmentation, {name}",
                   f"{own:.0f} µs or {own / scan:.1f} scans; {default:.0f} µs by default", "3 scans", own <= 3 * scan)


def planning():
    for line in subprocess.check_output([Path(BERTH).parent / "tests/move-planning"], text=True).splitlines():
        what, plans, seconds, longest = line.split("\t")
        yield (what, f"{plans} plans in {seconds} s; longest turn {longest} ms", "10 s; 100 ms",
               float(seconds) <= 10 and int(longest) <= 100)
