"""`simulate`'s figures. Each part yields rows: what, measured, target, and whether that is met."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import chart
import dump
import race
import workloads
from controlplane import ControlPlane, free_port, wait_for
from harness import BERTH

NODES, PODS = 5000, 50_000


@contextmanager
def cluster_file(name: str, nodes: int, pods: int):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        workloads.write_list(workloads.cluster(name, nodes, pods), file)
        file.flush()
        yield file.name


def medians(results: Sequence[dict]) -> dict:
    return {key: median(each[key] for each in results) for key in results[0]}


def simulate(file: str, *flags: str, runs: int = 5, program: str = BERTH) -> dict:
    """The median of each figure."""
    results = []
    for _ in range(runs):
        process = subprocess.Popen([program, "simulate", "-f", file, "-o", "json", *flags], stdout=subprocess.PIPE,
                                   stderr=subprocess.DEVNULL)
        output = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
        assert not output["unschedulable"]
        results.append(output["stats"] | {"placed": len(output["placements"]), "peak_gib": usage.ru_maxrss / 2**20})
    figures = medians(results)
    return figures | {
        "cpu_us": figures["scheduleCpuSeconds"] / figures["placed"] * 1e6,
        "mb": Path(file).stat().st_size / 1e6,
    }


def measure(name: str, pods: int = PODS) -> dict:
    with cluster_file(name, NODES, pods) as file:
        return simulate(file)


def cpu_us_in_turns(*clusters: tuple[str, int]) -> list[float]:
    """For a ratio between workloads, each with its nodes. They take turns, since a machine's speed drifts."""
    with ExitStack() as stack:
        files = [stack.enter_context(cluster_file(name, nodes, PODS)) for name, nodes in clusters]
        turns = [[simulate(file, runs=1)["cpu_us"] for file in files] for _ in range(11)]
    return [median(costs) for costs in zip(*turns)]


def kube_cpu_us_per_preemptor(count: int) -> float:
    with ControlPlane() as plane:
        priority_class, *preemptors = workloads.preemptors(count)
        plane.create_all([priority_class, *map(workloads.node, range(NODES)), *workloads.full_cluster(NODES)])
        process = race.start_scheduler(plane, "kube-all")
        plane.create(workloads.pod("warm-up", "web", 0))
        wait_for(lambda: not plane.pods("fieldSelector=spec.nodeName%3D"), "first Binding", 120, 0.5)
        before = race.cpu_seconds(process.pid)
        plane.create_all(preemptors)
        wait_for(lambda: not plane.pods("fieldSelector=spec.nodeName%3D&resourceVersion=0"), "preemptors", 900, 1)
        return (race.cpu_seconds(process.pid) - before) / count * 1e6


def against_kube_scheduler():
    bars = {}
    for name in workloads.WORKLOADS:
        theirs = race.race("kube-all", name, NODES, 1500)["cpu_us_per_pod"]
        ours = measure(name)["cpu_us"]
        bars[name] = theirs, ours
        ratio, target = theirs / ours, 1000 if name == "basic" else 300
        yield (
            f"Engine, `{name}`",
            f"{ours:.1f} µs a pod against {theirs:,}: {ratio:,.0f}×",
            f"{target:,}×",
            ratio >= target,
        )
    for name, base in (("policy", "basic"), ("deployment", "spread")):
        cost, base_cost = cpu_us_in_turns((name, NODES), (base, NODES))
        yield (
            f"Engine, `{name}`",
            f"{cost:.1f} µs a pod: {cost / base_cost:.2f} of `{base}`",
            "at most 2",
            cost <= 2 * base_cost,
        )
    theirs, cost = kube_cpu_us_per_preemptor(500), measure("preemption", pods=500)["cpu_us"]
    chart.write(bars | {"preemption": (theirs, cost)}, Path(BERTH).parent / "performance.svg")
    yield (
        "Preemption, 500 preemptors",
        f"{cost:.0f} µs each against {theirs:,.0f}: {theirs / cost:.0f}×",
        "50×",
        theirs >= 50 * cost,
    )


def thread_turn(file: str) -> tuple[float, float, float]:
    """Seconds with one shard, with two, and for two runs at once. They take turns, since a machine's speed drifts."""
    def seconds(shards: int) -> float:
        return simulate(file, f"--shards={shards}", runs=1)["scheduleSeconds"]

    with ThreadPoolExecutor(2) as pool:
        return seconds(1), seconds(2), max(pool.map(seconds, (1, 1)))


def at_scale():
    small, large = cpu_us_in_turns(("daemonset", 5000), ("daemonset", 50_000))
    yield ("A DaemonSet pod", f"{small:.1f} µs at 5,000 nodes, {large:.1f} at 50,000: {large / small:.2f}", "at most 1.5",
           large <= 1.5 * small)
    with cluster_file("unique", 50_000, 20_000) as file:
        turns = [thread_turn(file) for _ in range(7)]
    one, two, side_by_side = map(median, zip(*turns))
    gains = sorted(turn[0] / turn[1] for turn in turns)
    yield "Two separate runs at once: what this machine's second core adds", f"{2 * one / side_by_side:.2f}×", "", None
    yield (
        "Two shard threads, `unique`, 50,000 nodes",
        f"{two:.2f} s against {one:.2f}: {one / two:.2f}×, from {gains[0]:.2f} to {gains[-1]:.2f} in single turns",
        "1.6×",
        one >= 1.6 * two,
    )
    with shard_processes() as peers:
        for name in ("basic", "mixed"):
            with cluster_file(name, NODES, PODS) as file:
                local, remote = (simulate(file, *flags, runs=3)["scheduleSeconds"] for flags in ([], [peers]))
            yield (f"Two shard processes, `{name}`", f"{PODS / remote:,.0f} pods/s: {local / remote:.2f} of in-process",
                   "at least 0.25", remote <= 4 * local)
    yield from a_million()
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        dump.write(2000, 30_000, file)
        file.flush()
        yield "Loading a dump as kubectl writes it", loading(simulate(file.name), file.name), "", None


def a_million():
    with cluster_file("basic", 100_000, 100_000) as small, cluster_file("basic", 1_000_000, 1_000_000) as large:
        turns = [(simulate(small, runs=3), simulate(large, runs=1)) for _ in range(5)]
        tenth, whole = map(medians, zip(*turns))
        seconds, growth = whole["scheduleSeconds"], whole["scheduleSeconds"] / tenth["scheduleSeconds"]
        growths = sorted(many["scheduleSeconds"] / few["scheduleSeconds"] for few, many in turns)
        yield (
            "A million pods on a million nodes",
            f"{seconds:.1f} s, {whole['peak_gib']:.1f} GiB, {growth:.1f}× the time of 100,000, "
            f"from {growths[0]:.1f} to {growths[-1]:.1f} in single turns",
            "60 s, 6 GiB, 15×",
            seconds <= 60 and whole["peak_gib"] <= 6 and growth <= 15,
        )
        yield "Loading bare objects", f"{loading(tenth, small)}; {loading(whole, large)}", "", None


def loading(figures: dict, file: str) -> str:
    parsing = median(int(subprocess.check_output([Path(BERTH).parent / "tests/parse-speed", file])) for _ in range(3))
    return f"{figures['mb']:.0f} MB at {figures['mb'] / figures['loadSeconds']:.0f} MB/s, simdjson alone at {parsing}"


@contextmanager
def started_shards():
    """Gives the flag that names them, and the processes."""
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    with ExitStack() as stack:
        processes = [subprocess.Popen([BERTH, "shard", "--listen", each], stderr=subprocess.PIPE) for each in addresses]
        for process in processes:
            stack.callback(process.communicate)
            stack.callback(process.kill)
            process.stderr.readline()
        yield "--shard-peers=" + ",".join(addresses), processes


@contextmanager
def shard_processes():
    """Gives only the flag."""
    with started_shards() as (flag, _):
        yield flag
