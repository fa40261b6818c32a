"""What gangs cost in `simulate`. Each part yields rows, as in engine.py."""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles

import engine
import gangs
import race
import workloads
from controlplane import ControlPlane
from harness import BERTH, config


@contextmanager
def file_of(objects):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        workloads.write_list(objects, file)
        file.flush()
        yield file.name


def jobs(count: int, size: int, variant: str):
    """Racks have 20 nodes, and blocks 500. Each job's pods have a label of their own, with or without a gang."""
    for index in range(engine.NODES):
        yield gangs.gpu_node(f"node-{index}", rack=f"rack-{index // 20}", block=f"block-{index // 500}")
    for number in range(count):
        name = f"job-{number}"
        if variant == "plain":
            yield from (gangs.gpu_pod(f"{name}-{i}", name, 2) for i in range(size))
        else:
            yield gangs.group(name, size, within="rack,block" if variant == "topology" else None)
            yield from gangs.members(name, size, gpus=2)


def gang_costs(turns: int = 7):
    for count, size in ((3000, 3), (9, 1000)):
        with ExitStack() as stack:
            files = [stack.enter_context(file_of(jobs(count, size, each))) for each in ("plain", "gangs", "topology")]
            results = [[engine.simulate(file, runs=1)["cpu_us"] for file in files] for _ in range(turns)]
        plain, *costs = map(median, zip(*results))
        for what, cost, most in zip(("", ", each within a rack or block"), costs, (3, 5)):
            yield (f"{count:,} gangs of {size:,}{what}", f"{cost:.1f} µs a pod against {plain:.1f}: {cost / plain:.2f}",
                   f"at most {most}", cost <= most * plain)
    yield without_gangs()
    yield from delays()


def without_gangs(turns: int = 21):
    """The plugin against a profile that disables it. A difference within the runs' own spread counts as none."""
    off = {"plugins": {"multiPoint": {"disabled": [{"name": "Gangs"}]}}}
    with engine.cluster_file("basic", engine.NODES, engine.PODS) as file, tempfile.NamedTemporaryFile("w") as settings:
        json.dump(config(profiles=[off]), settings)
        settings.flush()
        costs = [[engine.simulate(file, *flags, runs=1)["cpu_us"] for flags in ([], ["--config", settings.name])]
                 for _ in range(turns)]
    low, middle, high = quantiles([enabled / disabled for enabled, disabled in costs])
    return ("No gangs, against the plugin disabled", f"{middle:.2f}; half of the turns gave {low:.2f} to {high:.2f}", "1",
            low <= 1)


def delays():
    lines = subprocess.check_output([Path(BERTH).parent / "tests/gang-delay"], text=True).splitlines()
    for what, milliseconds in (line.split("\t") for line in lines):
        yield f"An ordinary pod's delay. {what}", f"{milliseconds} ms", "100 ms", int(milliseconds) <= 100


def against_coscheduling(nodes: int = 500, count: int = 250, size: int = 8):
    """COSCHEDULING_SCHEDULER names the scheduler of scheduler-plugins. Both get its documented configuration."""
    if "COSCHEDULING_SCHEDULER" not in os.environ:
        return
    named = {"enabled": [{"name": "Coscheduling"}]}
    profile = {"plugins": {"multiPoint": named, "queueSort": named | {"disabled": [{"name": "*"}]}}}
    contestants = {"Coscheduling": os.environ["COSCHEDULING_SCHEDULER"], "Berth": f"{BERTH} run --data-dir=ledger"}
    for name, contestant in contestants.items():
        with ControlPlane() as plane:
            plane.create(gangs.definition(gangs.COSCHEDULING))
            plane.create_all(gangs.rack("a", nodes))
            plane.create_all(gangs.group(f"job-{i}", size) for i in range(count))
            plane.create_all(each for i in range(count) for each in gangs.members(f"job-{i}", size, gpus=2))
            figures = race.schedule(plane, contestant, count * size, profiles=[profile])
        seconds = figures["first_bind_s"] + count * size / figures["pods_per_s"]
        yield (f"{count} gangs of {size} fill {nodes} nodes, {name}",
               f"{seconds:.1f} s from its start, {figures['cpu_s']} s of CPU, {figures['peak_mib']} MiB", "", None)
