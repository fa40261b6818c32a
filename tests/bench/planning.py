"""What it costs to try the failure of every single node. Usage: planning.py [NODES]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

import hard_workloads
import workloads
from harness import BERTH


def whole_run(file: str, *flags: str) -> tuple[float, float, float, dict]:
    """Seconds, CPU seconds and peak GiB of the whole process, and its result."""
    began = time.monotonic()
    process = subprocess.Popen([BERTH, "simulate", "-f", file, "-o", "json", *flags], stdout=subprocess.PIPE)
    text = process.stdout.read()
    usage = os.wait4(process.pid, 0)[2]
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20, json.loads(text)


def fail_each(nodes: int = 5000):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        workloads.write_list(hard_workloads.cluster("production", nodes, nodes // 5), file)
        file.flush()
        plain = [whole_run(file.name)[:3] for _ in range(3)]
        seconds, cpu, gib, result = whole_run(file.name, "--fail-each", workloads.HOST)
    plain_seconds, plain_cpu, plain_gib = map(median, zip(*plain))
    assert len(result["scenarios"]) == nodes
    displaced = sum(each["displaced"] for each in result["scenarios"])
    yield (f"`--fail-each` hostname, `production`, {nodes:,} nodes, {displaced:,} pods displaced",
           f"{seconds:.1f} s and {cpu:.1f} s of CPU: {seconds / plain_seconds:.0f}× and {cpu / plain_cpu:.0f}× a plain run;"
           f" {gib:.2f} GiB: {gib / plain_gib:.2f}×",
           "60×; 2× the memory", seconds <= 60 * plain_seconds and gib <= 2 * plain_gib)


if __name__ == "__main__":
    print(*next(fail_each(*map(int, sys.argv[1:]))), sep="\n")
