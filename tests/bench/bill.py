"""What a scheduler costs itself and the API server, with its default rate and among pods of a real size.

Usage: bill.py whole [NODES RUNNING COUNT] | large [NODES RUNNING COUNT]
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import race
from controlplane import ControlPlane, free_port, path_of, wait_for
from harness import BERTH
from workloads import node, pod

# What etcd, the API server and kube-scheduler need together, with room to spare.
MIB_A_NODE, MIB_A_POD = 0.06, 0.2


def real_size(name: str, app: str, **spec) -> dict:
    """About 9 KB of JSON once it is stored."""
    made, probe = pod(name, app, **spec), {"httpGet": {"path": "/healthz", "port": 8080}}
    main = made["spec"]["containers"][0]
    main |= {"env": [{"name": f"SETTING_{i}", "value": f"value-of-setting-{i}"} for i in range(25)],
             "livenessProbe": probe, "readinessProbe": probe, "ports": [{"containerPort": 8080}]}
    made["spec"]["containers"].append(main | {"name": "proxy", "ports": []})
    return made


def running_pod(index: int, nodes: int) -> dict:
    return real_size(f"old-{index}", f"app-{index % 400}", nodeName=f"node-{index % nodes}")


@contextmanager
def cluster(nodes: int, running: int) -> Iterator[ControlPlane]:
    with ControlPlane() as plane:
        for objects in (map(node, range(nodes)), (running_pod(i, nodes) for i in range(running))):
            while batch := list(islice(objects, 5000)):
                plane.create_all(batch)
        yield plane


class Run:
    """One scheduler's turn. kube-scheduler has its rate limit lifted, and Berth has none set."""

    def __init__(self, plane: ControlPlane, name: str) -> None:
        self.plane, self.name, self.process = plane, name, None
        self.phases: dict[str, dict[str, float]] = {}
        self.bindings = race.watch_bindings(plane)

    def clocks(self) -> list[float]:
        return [time.monotonic(), race.cpu_seconds(self.process.pid) if self.process else 0,
                race.cpu_seconds(self.plane.apiserver.pid) + race.cpu_seconds(self.plane.etcd.pid)]

    def measure(self, phase: str, work: Callable[[], None]) -> None:
        before = self.clocks()
        work()
        self.phases[phase] = {what: b - a for what, a, b in zip(("wall", "own", "server"), before, self.clocks())}

    def launch(self, replica: str):
        settings = {"leaderElection": {"leaseDuration": "120s", "renewDeadline": "100s"}}
        if self.name == "kube":
            return race.start_scheduler(self.plane, "kube", f"kube-{replica}", **settings)
        return race.start_scheduler(self.plane, f"{BERTH} run", f"berth-{replica}",
                                    [f"--data-dir={replica}", f"--peer-listen=127.0.0.1:{free_port()}"],
                                    clientConnection={"kubeconfig": str(self.plane.kubeconfig)}, **settings)

    def await_bindings(self, count: int) -> None:
        for _ in range(count):
            next(self.bindings)

    def create_backlog(self, count: int) -> None:
        self.plane.create_all(real_size(f"{self.name}-{i}", f"new-{i % 100}") for i in range(count))

    def start(self) -> None:
        def work() -> None:
            self.process = self.launch("first")
            self.await_bindings(1)

        self.measure("start", work)

    def end(self) -> None:
        self.peak_mib = race.peak_mib(self.process.pid)
        self.process.terminate()  # It releases the Lease.
        self.process.wait()


def bill(plane: ControlPlane, name: str, nodes: int, count: int) -> Run:
    def update(index: int) -> None:
        ready = {"type": "Ready", "status": "True", "message": name}
        plane.call("PATCH", path_of(running_pod(index, nodes)) + "/status", {"status": {"conditions": [ready]}})

    def updates() -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(update, range(count)))
        time.sleep(1)

    def backlog() -> None:
        run.create_backlog(count)
        run.await_bindings(count)
        time.sleep(3)  # Events follow the Bindings.

    run = Run(plane, name)
    plane.create(pod(f"first-{name}", "first"))
    run.start()
    run.measure("updates", updates)
    run.measure("backlog", backlog)
    run.end()
    return run


def ratio_row(what: str, ours: float, theirs: float, unit: str, target: float | None) -> tuple:
    measured = f"{ours:,.2f} against {theirs:,.2f} {unit}: {ours / theirs:.2f}"
    return what, measured, target or "", target and ours <= target * theirs


def whole(nodes: int = 1000, running: int = 20_000, count: int = 2000):
    with cluster(nodes, running) as plane:
        kube, ours = (bill(plane, name, nodes, count) for name in ("kube", "berth"))
    for what, phase, clock, target in [("Start, to the first Binding", "start", "wall", 0.5),
                                       ("The API server's and etcd's CPU for the start", "start", "server", 1),
                                       ("CPU for the start", "start", "own", 0.1),
                                       (f"CPU for {count:,} status updates", "updates", "own", 0.1),
                                       (f"CPU for a backlog of {count:,}", "backlog", "own", 0.1)]:
        yield ratio_row(f"{what}, among {running:,} pods",
                        ours.phases[phase][clock], kube.phases[phase][clock], "s", target)
    yield ratio_row("Peak memory", ours.peak_mib, kube.peak_mib, "MiB", 0.125)


def take_over(run: Run) -> None:
    """From SIGTERM for the leader to a warm standby's first Binding."""
    leader, standby = run.process, run.launch("second")

    def is_warm() -> bool:
        before = race.cpu_seconds(standby.pid)
        time.sleep(3)
        return before > 0 and race.cpu_seconds(standby.pid) - before < 0.1

    def work() -> None:
        leader.send_signal(signal.SIGTERM)
        leader.wait()
        run.plane.create(pod(f"after-{run.name}", "after"))
        run.await_bindings(1)

    wait_for(is_warm, "warm standby", 1200)
    run.process = standby
    run.measure("takeover", work)


def pods_that_fit(nodes: int) -> int:
    available = next(line for line in Path("/proc/meminfo").read_text().splitlines() if line.startswith("MemAvailable"))
    return max(0, int((int(available.split()[1]) / 1024 - nodes * MIB_A_NODE) / MIB_A_POD))


def large(nodes: int = 100_000, running: int | None = None, count: int = 3000):
    """As many running pods as the machine holds, or $LARGE_PODS."""
    running = int(os.environ.get("LARGE_PODS", pods_that_fit(nodes))) if running is None else running
    runs = []
    with cluster(nodes, running) as plane:
        for name in ("kube", "berth"):
            run = Run(plane, name)
            run.create_backlog(count + 1)
            run.start()
            run.measure("backlog", lambda: run.await_bindings(count))
            leader_mib = race.peak_mib(run.process.pid)
            take_over(run)
            run.end()
            runs.append((run.phases, leader_mib))
    (kube, kube_mib), (ours, our_mib) = runs
    among = f"{nodes:,} nodes and {running:,} pods"
    speeds = [count / each["backlog"]["wall"] for each in (ours, kube)]
    yield ratio_row(f"Pods a second, {among}", *speeds, "pods/s", None)
    for what, phase, clock in [("Start", "start", "wall"), ("Takeover", "takeover", "wall"),
                               ("CPU for the start", "start", "own")]:
        yield ratio_row(f"{what}, {among}", ours[phase][clock], kube[phase][clock], "s", None)
    totals = [each["start"]["own"] + each["backlog"]["own"] for each in (ours, kube)]
    yield ratio_row(f"CPU for the start and {count:,} pods, {among}", *totals, "s", None)
    yield ratio_row(f"Peak memory, {among}", our_mib, kube_mib, "MiB", None)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in ("whole", "large"):
        raise SystemExit(__doc__)
    for row in {"whole": whole, "large": large}[sys.argv[1]](*map(int, sys.argv[2:])):
        print(*row, sep=" | ")
