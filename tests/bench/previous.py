"""This build's cost beside that of the last release, which $PREVIOUS_BERTH names. Rows are as in engine.py."""

import os
from statistics import median

import engine
import race
import workloads
from harness import BERTH

MOST = 1.15
TARGET = f"at most {MOST}"
# On a shared machine a short run's time strays by a fifth, which is more than the target allows for.
SHORT_TURNS = 31


def both() -> tuple[str, str]:
    return BERTH, os.environ["PREVIOUS_BERTH"]


def in_turns(name: str, nodes: int, pods: int, turns: int) -> list[dict]:
    """The medians of this build and of the release."""
    with engine.cluster_file(name, nodes, pods) as file:
        runs = [[engine.simulate(file, runs=1, program=each) for each in both()] for _ in range(turns)]
    return [engine.medians(each) for each in zip(*runs)]


def row(what: str, unit: str, now: float, before: float):
    return what, f"{now:,.1f} {unit} against {before:,.1f}: {now / before:.2f}", TARGET, now <= MOST * before


def against_last_release():
    sizes = {"mixed": 20_000, "unique": 20_000, "preemption": 500}
    for name in workloads.WORKLOADS | workloads.SCENES:
        now, before = in_turns(name, engine.NODES, sizes.get(name, engine.PODS), SHORT_TURNS)
        yield row(f"`{name}`", "µs a pod", now["cpu_us"], before["cpu_us"])
    now, before = in_turns("basic", 1_000_000, 1_000_000, 3)
    yield row("A million pods on a million nodes, time", "s", now["scheduleSeconds"], before["scheduleSeconds"])
    yield row("The same, memory", "GiB", now["peak_gib"], before["peak_gib"])
    races = [[race.race(f"{each} run", "basic", engine.NODES, 5000)["cpu_s"] for each in both()] for _ in range(3)]
    yield row("Live, 5,000 pods", "s of CPU", *map(median, zip(*races)))
