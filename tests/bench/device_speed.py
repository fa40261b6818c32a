"""The cost of a pod with a claim. The part yields rows: what, measured, target, and whether that is met."""

import tempfile
from contextlib import ExitStack
from statistics import median

import devices
import engine
import race
import workloads
from controlplane import ControlPlane
from harness import BERTH

NODES, PODS = 500, 1000


def simulated_cpu_us(*sizes: tuple[int, int]) -> list[float]:
    """For each number of nodes and pods. They take turns, since a machine's speed drifts."""
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".json")) for _ in sizes]
        for file, size in zip(files, sizes):
            workloads.write_list(devices.workload(*size), file)
            file.flush()
        turns = [[engine.simulate(file.name, runs=1)["cpu_us"] for file in files] for _ in range(7)]
    return [median(costs) for costs in zip(*turns)]


def live(contestant: str) -> dict:
    with ControlPlane() as plane:
        plane.create_all(devices.workload(NODES, PODS))
        return race.schedule(plane, contestant, PODS)


def against_kube_scheduler():
    theirs, ours = live("kube"), live(f"{BERTH} run --data-dir=ledger")
    cost, at_scale = simulated_cpu_us((NODES, PODS), (10 * NODES, PODS))
    ratio = theirs["cpu_us_per_pod"] / cost
    yield ("Devices, engine", f"{cost:.0f} µs a pod against {theirs['cpu_us_per_pod']:,}: {ratio:,.0f}×", "500×",
           ratio >= 500)
    yield "Devices, ten times the nodes", f"{at_scale:.0f} µs a pod: {at_scale / cost:.1f}×", "12×", at_scale <= 12 * cost
    yield ("Devices, live",
           f"{ours['cpu_us_per_pod']:,} µs a pod: {theirs['cpu_us_per_pod'] / ours['cpu_us_per_pod']:,.0f}×; "
           f"{ours['pods_per_s']} pods/s against {theirs['pods_per_s']}; "
           f"{ours['peak_mib']} MiB against {theirs['peak_mib']}", "", None)
