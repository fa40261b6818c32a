"""Figures through a real API server. Each part yields rows: what, measured, target, and whether that is met."""

import itertools
import json
import os
import re
import ssl
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from datetime import datetime
from http.client import HTTPException
from pathlib import Path
from statistics import median, quantiles

import devices
import gangs
import race
import workloads
from controlplane import ControlPlane, free_port, wait_for
from engine import NODES, shard_processes
from harness import BERTH

RUN = f"{BERTH} run"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"


def medians(contestants: list[str]) -> list[dict]:
    """Of three races each. The contestants take turns, since a machine's speed drifts."""
    turns = [[race.race(each, "basic", NODES, 5000) for each in contestants] for _ in range(3)]
    return [{key: median(run[key] for run in runs) for key in runs[0]} for runs in zip(*turns)]


def against_kube_scheduler():
    alone, kube, plain, elected = medians(["bind-only", "kube", RUN, RUN + " --leader-elect=true"])
    ceiling = alone["pods_per_s"]
    yield "Live, Bindings alone", f"{ceiling:,} pods/s", "", None
    yield "Live, kube-scheduler", f"{kube['pods_per_s']} pods/s, {kube['cpu_s']} s of CPU, {kube['peak_mib']} MiB", "", None
    for what, ours in (("Live, Berth", plain), ("Live, Berth under leader election", elected)):
        speed, cpu, memory = (ours[key] / kube[key] for key in ("pods_per_s", "cpu_s", "peak_mib"))
        share = ours["pods_per_s"] / ceiling
        yield (
            what,
            f"{ours['pods_per_s']:,} pods/s: {speed:.1f}× and {share:.0%} of Bindings alone; {cpu:.3f} of the CPU, "
            f"{memory:.2f} of the memory",
            "3×, 70%, 0.1, 0.5",
            speed >= 3 and share >= 0.7 and cpu <= 0.1 and memory <= 0.5,
        )
    for name, contestant in (("Berth", RUN), ("kube-scheduler", "kube")):
        percentiles = quantiles(latencies(contestant), n=100)
        yield (
            f"Creation to Binding at 200 pods/s, {name}",
            f"p50 {percentiles[49]:.0f} ms, p99 {percentiles[98]:.0f} ms",
            "",
            None,
        )


def under_leader_election(nodes: int = NODES, pods: int = 5000, rounds: int = 7):
    """What committing each batch of grants to the Lease costs. The two go first by turns."""
    def turn(index: int) -> list[float]:
        order = reversed(contestants) if index % 2 else contestants
        speeds = {each: race.race(each, "basic", nodes, pods)["pods_per_s"] for each in order}
        return [speeds[each] for each in contestants]

    contestants = ["bind-only", RUN + " --leader-elect=true"]
    turns = [turn(index) for index in range(rounds)]
    alone, elected = map(median, zip(*turns))
    shares = [ours / ceiling for ceiling, ours in turns]
    yield (
        "Live, Berth under leader election, against Bindings alone",
        f"{elected:,} against {alone:,} pods/s: {elected / alone:.0%}; {min(shares):.0%} to {max(shares):.0%} by turns",
        "90%",
        elected >= 0.9 * alone,
    )


def bound_times(plane: ControlPlane) -> dict[str, float]:
    """Fills, from now on, with the time at which each pod was seen bound."""
    stream, times = race.watch_bindings(plane), {}

    def follow():
        try:
            for event in stream:
                times[json.loads(event)["object"]["metadata"]["name"]] = time.time()
        except (OSError, ValueError, HTTPException):
            pass

    threading.Thread(target=follow, daemon=True).start()
    return times


def latencies(contestant: str, count: int = 4000) -> list[float]:
    with ControlPlane() as plane:
        plane.create_all([*map(workloads.node, range(NODES)), workloads.pod("warm-up", "web")])
        bound = bound_times(plane)
        race.start_scheduler(plane, contestant)
        wait_for(lambda: bound, "first Binding")
        start = time.time()

        def create(index: int) -> float:
            time.sleep(max(0, start + index / 200 - time.time()))
            sent = time.time()
            plane.create(workloads.pod(f"pod-{index}", "web"))
            return sent

        with ThreadPoolExecutor(8) as pool:
            created = list(pool.map(create, range(count)))
        wait_for(lambda: len(bound) > count, "Bindings")
        return [(bound[f"pod-{index}"] - sent) * 1000 for index, sent in enumerate(created)]


def start_replica(plane: ControlPlane, name: str, *flags: str):
    process = race.start_scheduler(plane, RUN, name, [
        "--leader-elect=true", f"--data-dir={name}", f"--peer-listen=127.0.0.1:{free_port()}", *flags])
    wait_for(lambda: re.search("scheduling, after|following the leader", (plane.dir / f"{name}.log").read_text()),
             name, 600)
    return process


def pod_lists(plane: ControlPlane) -> int:
    """The pages of cluster-wide pod lists that the API server has served."""
    series = re.findall(r"^apiserver_request_total\{(.*)\} (\d+)$", plane.call("GET", "/metrics"), re.MULTILINE)
    return sum(int(count) for labels, count in series
               if all(each in labels for each in ('resource="pods"', 'scope="cluster"', 'verb="LIST"')))


@contextmanager
def node_reports(plane: ControlPlane, nodes: int):
    """Each node reports its status every five minutes, as an idle kubelet does."""
    def report():
        for index in itertools.count():
            if stop.wait(300 / nodes):
                return
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": time.strftime("%FT%TZ", time.gmtime())}
            plane.call("PATCH", f"/api/v1/nodes/node-{index % nodes}/status", {"status": {"conditions": [ready]}})

    stop = threading.Event()
    thread = threading.Thread(target=report)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def takeover(nodes: int = NODES, pods: int = 50_000, rounds: int = 3):
    """From the Lease's acquireTime to the Binding of a pod that was made after the leader had crashed.

    The successor lists the nodes unless their watch shows that it is up to date, which needs some node to change.
    """
    with ControlPlane() as plane:
        plane.create_all([*map(workloads.node, range(nodes)),
                          *(workloads.pod(f"old-{i}", "web", nodeName=f"node-{i % nodes}") for i in range(pods))])
        bound, names = bound_times(plane), (f"replica-{i}" for i in itertools.count())
        replicas = [start_replica(plane, next(names))]

        def crash() -> tuple[float, int]:
            name = next(names)
            replicas.append(start_replica(plane, name))
            wait_for(lambda: "is complete" in (plane.dir / f"{name}.log").read_text(), "warm standby", 600)
            lists = pod_lists(plane)
            leader = replicas.pop(0)
            leader.kill()
            leader.wait()
            plane.create(workloads.pod(name, "web"))
            first_binding = wait_for(lambda: bound.get(name), "Binding", 300)
            won = datetime.fromisoformat(plane.call("GET", LEASE)["spec"]["acquireTime"]).timestamp()
            return first_binding - won, pod_lists(plane) - lists

        for what, activity in (("nodes reporting", node_reports(plane, nodes)), ("idle nodes", nullcontext())):
            with activity:
                delays, lists = zip(*(crash() for _ in range(rounds)))
            yield (
                f"Winning the Lease to the first Binding, {pods:,} pods, {nodes:,} {what}",
                f"{min(delays):.2f} to {max(delays):.2f} s, {sum(lists)} pages of pods listed",
                "0.5 s, no list",
                max(delays) <= 0.5 and sum(lists) == 0,
            )


def failover():
    with ControlPlane() as plane:
        plane.create_all([*map(workloads.node, range(NODES)),
                          *(workloads.pod(f"old-{i}", "web", nodeName=f"node-{i}") for i in range(NODES))])
        bound = bound_times(plane)
        first, second = start_replica(plane, "first"), start_replica(plane, "second")
        time.sleep(3)
        first.kill()
        first.wait()
        lease = plane.call("GET", LEASE)["spec"]
        expiry = datetime.fromisoformat(lease["renewTime"]).timestamp() + lease["leaseDurationSeconds"]
        plane.create(workloads.pod("after-crash", "web"))
        delay = wait_for(lambda: bound.get("after-crash"), "Binding") - expiry
        yield "First Binding after a crash", f"{delay:.2f} s after the Lease expired", "2 s", delay <= 2

        start_replica(plane, "third")
        time.sleep(3)
        stopped = time.time()
        second.terminate()
        second.wait()
        plane.create(workloads.pod("after-stop", "web"))
        delay = wait_for(lambda: bound.get("after-stop"), "Binding") - stopped
        yield "First Binding after SIGTERM", f"{delay:.2f} s", "3 s", delay <= 3
    with shard_processes() as peers:
        yield (
            "Live, two shard processes",
            f"{race.race(f'{RUN} {peers}', 'basic', NODES, 5000)['pods_per_s']:,} pods/s",
            "",
            None,
        )
    for name in ("basic", "spread", "mixed"):
        yield parallel(name)


def parallel(workload: str, count: int = 5000):
    """The replicas are up before the nodes open to the backlog, so that all three decide."""
    with ControlPlane() as plane:
        plane.create_all(map(workloads.node, range(NODES)))
        port = free_port()
        leader = start_replica(
            plane,
            "a",
            "--parallel",
            "--leader-elect-lease-duration=120s",
            "--leader-elect-renew-deadline=100s",
            "--bind-address=127.0.0.1",
            "--authorization-always-allow-paths=/metrics",
            f"--secure-port={port}",
        )
        for name in "bc":
            start_replica(plane, name, "--parallel")
        bound = bound_times(plane)
        began = time.time()
        plane.create_all(workloads.WORKLOADS[workload](count))
        wait_for(lambda: len(bound) == count, "Bindings", 300)
        assert leader.poll() is None
        metrics = urllib.request.urlopen(
            f"https://127.0.0.1:{port}/metrics", context=ssl._create_unverified_context()
        ).read()
        tally = {
            name.decode(): int(value) for name, value in re.findall(rb'proposals_total\{result="(\w+)"\} (\d+)', metrics)
        }
    return (
        f"Live, three `--parallel` replicas, `{workload}`",
        f"{count / (max(bound.values()) - began):,.0f} pods/s created and "
        f"bound; {tally['conflict']} conflicts in {tally['conflict'] + tally['accepted']:,} picks",
        "",
        None,
    )


def contend(plane: ControlPlane, wave: int) -> None:
    """A gang with device claims takes a rack from pods of lower priority."""
    fillers = [gangs.gpu_pod(f"filler-{wave}-{i}", "filler") for i in range(4)]
    plane.create_all(fillers)
    wait_for(lambda: not plane.pods("fieldSelector=spec.nodeName%3D"), "Bindings")
    members = gangs.members(f"gang-{wave}", 4, priorityClassName="system-cluster-critical")
    claims = [devices.claim(each["metadata"]["name"], "default", devices.exactly(gpu=devices.wanted(devices.GPU)))
              for each in members]
    plane.create_all([gangs.group(f"gang-{wave}", 4, within="rack"), *claims,
                      *(devices.using(member, [claim]) for member, claim in zip(members, claims))])


def prepare_rack(plane: ControlPlane) -> None:
    plane.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", gangs.definition(gangs.COSCHEDULING))
    gpu = devices.gpu(0, devices.MODELS[0], devices.VERSIONS[1])
    plane.create_all([devices.device_class(devices.GPU), *gangs.rack("rack", 4),
                      *(each for i in range(4) for each in devices.pool(devices.GPU, f"rack-{i}", [[gpu]]))])
    plane.start_controllers("resourceclaim-controller")


def churn():
    """Every wave has new labels, shapes and selectors, a gang with claims that preempts, and a new label for a node."""
    minutes = float(os.environ.get("CHURN_MINUTES", 30))
    with ControlPlane() as plane:
        plane.create_all(map(workloads.node, range(500)))
        prepare_rack(plane)
        process = race.start_scheduler(plane, RUN)
        began, samples, made = time.time(), [], 0
        while time.time() < began + 60 * minutes:
            apps = [f"app-{made + i}" for i in range(20)]
            plane.create_all(
                workloads.pod(
                    app,
                    app,
                    100 + made % 997,
                    terminationGracePeriodSeconds=0,
                    affinity=workloads.one_per_host(app),
                    topologySpreadConstraints=[workloads.spread(app)],
                )
                for app in apps
            )
            contend(plane, made)
            plane.call("PATCH", f"/api/v1/nodes/node-{made // 20 % 500}", {"metadata": {"labels": {"wave": apps[0]}}})
            wait_for(lambda: not plane.pods("fieldSelector=spec.nodeName%3D"), "Bindings")
            for group, kind in (("api/v1", "pods"), (f"apis/{devices.API}", "resourceclaims"),
                                (f"apis/{gangs.COSCHEDULING}", "podgroups")):
                plane.call("DELETE", f"/{group}/namespaces/default/{kind}")
            made += len(apps)
            samples.append(
                int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
            )
            time.sleep(0.5)
    thirds = [max(samples[len(samples) * i // 3:len(samples) * (i + 1) // 3]) for i in range(3)]
    yield (
        f"Memory over {minutes:.0f} minutes and {made:,} unlike pods",
        "peaks of {:.0f}, {:.0f} and {:.0f} MiB by thirds".format(*thirds),
        "flat",
        thirds[2] <= 1.05 * thirds[1],
    )
