"""The figures of the workloads in tests/lab/hard_workloads.py. Each part yields rows as those of engine.py do.

A pod's cost is what the pending pods add to the CPU time of a run on the same cluster without them. A "scan" is the cost
of one pod of `unique` in the same run.
"""

import json
import re
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import engine
import hard_workloads
import race
import workloads
from controlplane import ControlPlane, free_port, wait_for
from harness import BERTH

NODES, PODS, SEEDS = 5000, 2000, (0, 1, 2)
UNIQUE_PODS, TURNS = 10_000, 5
# A turn's share is made of differences between two runs, and strays by five points.
SHARE_TURNS = 31
MOST_SCANS = {"bound-volumes": 2, "storage-capacity": 3, "local-volumes": 3, "unschedulable": 2, "preemption": 5,
              "production": 3, "full": 8}
SEEDED = {"unschedulable", "preemption", "production", "full"}


@contextmanager
def files(name: str, nodes: int, counts: tuple[int, ...], seed: int = 0):
    """One file for each number of pending pods."""
    def write(count: int) -> Path:
        with open(Path(folder) / f"{count}.json", "w") as file:
            subprocess.run([sys.executable, hard_workloads.__file__, name, *map(str, (nodes, count, seed))], stdout=file,
                           check=True)
        return Path(file.name)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        yield list(pool.map(write, counts))


def cpu_seconds(file: Path | str, *flags: str) -> float:
    run = subprocess.run([BERTH, "simulate", "-f", file, "-o", "json", *flags], capture_output=True, check=True)
    return json.loads(run.stdout)["stats"]["scheduleCpuSeconds"]


def seconds_in_turns(*clusters: Path | str) -> list[float]:
    """The median for each cluster. They take turns, since a machine's speed drifts."""
    return [*map(median, zip(*([cpu_seconds(file) for file in clusters] for _ in range(TURNS))))]


def added_seconds(empty: Path, *busy: Path) -> list[float]:
    """What each busy cluster costs more than the empty one."""
    base, *others = seconds_in_turns(empty, *busy)
    return [each - base for each in others]


def pod_us(name: str, nodes: int, pods: int) -> float:
    with files(name, nodes, (0, pods)) as both:
        return added_seconds(*both)[0] / pods * 1e6


def in_scans():
    def pod_us_and_scans(name: str, seed: int) -> tuple[float, float]:
        with files(name, NODES, (0, PODS), seed) as both:
            scanning, empty, busy = seconds_in_turns(unique, *both)
        cost = (busy - empty) / PODS
        return cost * 1e6, cost / (scanning / UNIQUE_PODS)

    with engine.cluster_file("unique", NODES, UNIQUE_PODS) as unique:
        for name, most in MOST_SCANS.items():
            costs, scans = zip(*(pod_us_and_scans(name, seed) for seed in (SEEDS if name in SEEDED else (0,))))
            by_seed = ", ".join(f"{each:.1f}" for each in scans)
            yield f"`{name}`", f"{median(costs):.0f} µs a pod; scans by seed: {by_seed}", f"{most}", max(scans) <= most
    yield from growth()
    yield share_of_own_process()


def growth():
    def ratios(seed: int) -> tuple[float, float]:
        with (files("full", NODES // 10, (0, PODS // 10), seed) as small,
              files("full", NODES, (0, PODS // 10, PODS), seed) as large):
            (few_nodes,), (few_pods, many_pods) = added_seconds(*small), added_seconds(*large)
        return few_pods / few_nodes, many_pods / few_pods

    for what, by_seed in zip(("nodes, 500 to 5,000", "backlog, 200 to 2,000"), zip(*map(ratios, SEEDS))):
        listed = ", ".join(f"{each:.1f}×" for each in by_seed)
        yield (f"`full`, ten times the {what}", f"CPU by seed: {listed}", "at most 12×",
               all(0 < each <= 12 for each in by_seed))


def share_of_own_process():
    def own_and_shards(file: Path) -> tuple[float, float]:
        with engine.started_shards() as (flag, processes):
            return cpu_seconds(file, flag), sum(race.cpu_seconds(each.pid) for each in processes)

    def share_in(both: list[Path]) -> float:
        own, shards = (busy - empty for empty, busy in zip(*map(own_and_shards, both)))
        return own / (own + shards)

    def median_share(seed: int) -> float:
        with files("full", NODES, (0, PODS), seed) as both:
            return median(share_in(both) for _ in range(SHARE_TURNS))

    shares = [*map(median_share, SEEDS)]
    listed = ", ".join(f"{each:.1%}" for each in shares)
    return ("`full` with two shard processes", f"the scheduler's share of the CPU, by seed: {listed}", "at most 40%",
            max(shares) <= 0.4)


def kube_metric(port: int, pattern: str) -> float:
    """The sum of the series that match; 0 while the scheduler is starting."""
    context = ssl._create_unverified_context()
    try:
        text = urllib.request.urlopen(f"https://127.0.0.1:{port}/metrics", context=context, timeout=60).read().decode()
    except OSError:
        return 0
    return sum(map(float, re.findall(rf"^{pattern} (\S+)$", text, re.MULTILINE)))


def kube_pod_us(name: str, nodes: int, pods: int) -> float:
    """kube-scheduler's CPU from the creation of the pods until it has tried them all and has none left to try again."""
    def has_tried(count: int) -> bool:
        return (kube_metric(port, "scheduler_framework_extension_point_duration_seconds_count.*\"PreFilter\".*") >= count
                and not kube_metric(port, 'scheduler_pending_pods{queue="(?:active|backoff)"}'))

    def is_pending(each: dict) -> bool:
        return each["kind"] == "Pod" and "nodeName" not in each["spec"]

    # kube-scheduler knows no ResourcePolicy. Without kubelets, victims leave only if they have no grace period.
    objects = [each for each in hard_workloads.cluster(name, nodes, pods) if each["kind"] != "ResourcePolicy"]
    for each in objects:
        if each["kind"] == "Pod":
            each["spec"] = each["spec"] | {"terminationGracePeriodSeconds": 0}
    with ExitStack() as stack:
        plane, port = stack.enter_context(ControlPlane()), free_port()
        hard_workloads.store(plane, [each for each in objects if not is_pending(each)])
        process = race.start_scheduler(plane, "kube-all", flags=[
            f"--secure-port={port}", "--bind-address=127.0.0.1", "--authorization-always-allow-paths=/metrics"])
        plane.create_all([workloads.pod("warm-up", "warm-up", 0, 0)])
        wait_for(lambda: has_tried(1), "first attempt", 300, 1)
        before = race.cpu_seconds(process.pid)
        plane.create_all(filter(is_pending, objects))
        time.sleep(1)
        wait_for(lambda: has_tried(pods + 1), "attempts", 900, 2)
        return (race.cpu_seconds(process.pid) - before) / pods * 1e6


def against_kube_scheduler(nodes: int = 500, pods: int = 200):
    """On fewer nodes, since an API server takes minutes to store the running pods of 5,000."""
    for name in MOST_SCANS:
        theirs, ours = kube_pod_us(name, nodes, pods), pod_us(name, nodes, pods)
        yield f"`{name}`, {nodes} nodes", f"{ours:.0f} µs a pod against {theirs:,.0f}: {theirs / ours:,.0f}×", "", None
