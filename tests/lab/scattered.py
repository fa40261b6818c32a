"""Clusters whose pods are spread thinly, for the tests of the plugins that move them."""

from harness import node
from manifests import deployment, running

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def profile(goal: str, *others: str, **args) -> list[dict]:
    """The default profile, which spreads pods, with a goal that moves them."""
    return [{"plugins": {"multiPoint": {"enabled": [{"name": each} for each in (goal, *others)]}},
             "pluginConfig": [{"name": goal, "args": args}]}]


def settled(name: str, cores: float, hosts: list[str], **spec) -> list[dict]:
    """A Deployment whose pods have long been ready on these nodes."""
    objects = running(deployment(name, len(hosts), int(1000 * cores), **spec), *hosts)
    for each in objects[2:]:
        each["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
        each["status"] = READY
    return objects


def loaded(*loads: list[int]) -> list[dict]:
    """Nodes n0, n1 and so on, of 8 cores, with pods of these sizes. Each size is a Deployment."""
    hosts = {size: [f"n{i}" for i, load in enumerate(loads) for each in load if each == size] for size in sum(loads, [])}
    return [*(node(f"n{i}", "8") for i in range(len(loads))),
            *(each for size in hosts for each in settled(f"size{size}", size, hosts[size]))]
