"""The cost of a pod with a claim. The part yields rows: what, measured, target, and whether that is met."""

import tempfile
from contextlib import ExitStack
from statistics import median

import device_workloads
import devices
import engine
import race
import workloads
from controlplane import ControlPlane
from harness import BERTH

NODES, PODS = 500, 1000


def simulated_cpu_us(workload, *sizes: tuple[int, int], runs: int = 7) -> list[float]:
    """For each number of nodes and pods. They take turns, since a machine's speed drifts."""
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".json")) for _ in sizes]
        for file, size in zip(files, sizes):
            workloads.write_list(workload(*size), file)
            file.flush()
        turns = [[engine.simulate(file.name, runs=1)["cpu_us"] for file in files] for _ in range(runs)]
    return [median(costs) for costs in zip(*turns)]


def live(contestant: str) -> dict:
    with ControlPlane() as plane:
        plane.create_all(devices.workload(NODES, PODS))
        return race.schedule(plane, contestant, PODS)


def against_kube_scheduler():
    theirs, ours = live("kube"), live(f"{BERTH} run --data-dir=ledger")
    cost, at_scale = simulated_cpu_us(devices.workload, (NODES, PODS), (10 * NODES, PODS))
    ratio = theirs["cpu_us_per_pod"] / cost
    yield ("Devices, engine", f"{cost:.0f} µs a pod against {theirs['cpu_us_per_pod']:,}: {ratio:,.0f}×", "500×",
           ratio >= 500)
    yield "Devices, ten times the nodes", f"{at_scale:.0f} µs a pod: {at_scale / cost:.1f}×", "12×", at_scale <= 12 * cost
    yield ("Devices, live",
           f"{ours['cpu_us_per_pod']:,} µs a pod: {theirs['cpu_us_per_pod'] / ours['cpu_us_per_pod']:,.0f}×; "
           f"{ours['pods_per_s']} pods/s against {theirs['pods_per_s']}; "
           f"{ours['peak_mib']} MiB against {theirs['peak_mib']}", "", None)


def kube_cpu_us(objects, pods: int) -> int:
    """kube-scheduler is too slow to finish, so this is over its first pods."""
    gates = f"--feature-gates={device_workloads.GATES}"
    plane = ControlPlane()
    plane.apiserver_flags = [gates]
    with plane:
        plane.create_all(objects)
        return race.schedule(plane, "kube", pods, [gates])["cpu_us_per_pod"]


def shares_and_partitions():
    for workload in (device_workloads.partitioned, device_workloads.shared):
        theirs = kube_cpu_us(workload(1000, 1000), 6)
        (cost,) = simulated_cpu_us(workload, (1000, 1000), runs=3)
        yield (f"Devices, {workload.__name__}", f"{cost:.0f} µs a pod against {theirs:,}: {theirs / cost:,.0f}×", "500×",
               theirs / cost >= 500)


def growth():
    for workload in (device_workloads.by_uuid, device_workloads.attached):
        small, large = simulated_cpu_us(workload, (1000, 2000), (4000, 8000), runs=3)
        yield (f"Devices, {workload.__name__}, four times the nodes and pods",
               f"{large:.0f} µs a pod against {small:.0f}: {large / small:.1f}×", "2×", large <= 2 * small)
