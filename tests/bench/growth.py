"""How each command's CPU time grows with the fleet. Usage: growth.py [NODES]"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import fleet
import workloads
from harness import BERTH

MOST_GROWTH = 20


def commands(folder: Path, objects: list[dict]) -> dict[str, list]:
    """The scenarios grow with the fleet, as a zone or a pool does."""
    deployments = [each for each in objects if each["kind"] == "Deployment"]
    for each in deployments[::10]:
        each["spec"]["template"]["spec"]["containers"][0]["image"] = "pause:next"
    (folder / "rollout.json").write_text(json.dumps(deployments[::10]))
    first = deployments[0]["metadata"]
    return {"simulate": ["simulate"],
            "simulate --html": ["simulate", "--html", folder / "report.html"],
            "simulate --apply": ["simulate", "--apply", folder / "rollout.json"],
            "simulate --drain": ["simulate", "--drain", f"{workloads.ZONE}=zone-0,pool=on-demand"],
            "simulate --fail-each zone": ["simulate", "--fail-each", workloads.ZONE],
            "simulate --fail-each hostname": ["simulate", "--fail-each", workloads.HOST],
            "capacity --fit": ["capacity", "--fit", f"deployment/{first['name']}", "-n", first["namespace"]],
            "capacity --add-like": ["capacity", "--add-like", "node-0"],
            "capacity --removable": ["capacity", "--removable"],
            "explain": ["explain", "default/train-0-0"]}


def cpu_seconds(arguments: list) -> float:
    process = subprocess.Popen([BERTH, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime


def costs(nodes: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder, objects = Path(name), list(fleet.fleet(nodes))
        with open(folder / "fleet.json", "w") as file:
            workloads.write_list(objects, file)
        return {what: cpu_seconds([*arguments, "-f", folder / "fleet.json"])
                for what, arguments in commands(folder, objects).items()}


def tenfold(nodes: int = 500):
    small, large = costs(nodes), costs(10 * nodes)
    for what, seconds in small.items():
        growth = large[what] / seconds
        yield (f"`{what}`, fleets of {nodes:,} and {10 * nodes:,} nodes",
               f"{seconds:.2f} and {large[what]:.2f} s of CPU: {growth:.0f}×", f"{MOST_GROWTH}×", growth <= MOST_GROWTH)


if __name__ == "__main__":
    for row in tenfold(*map(int, sys.argv[1:])):
        print(*row, sep=" | ")
