"""Queues and their teams' pods, for tests and benchmarks."""

from gangs import COSCHEDULING, GPU, VOLCANO, definition, gpu_pod

BERTH_QUEUES = "berth.scheduling/v1alpha1"


def namespace(name: str, **metadata) -> dict:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, **metadata}}


def queue(name: str, **spec) -> dict:
    """It selects the namespace of its own name, unless told otherwise."""
    return {"apiVersion": BERTH_QUEUES, "kind": "Queue", "metadata": {"name": name}, "spec": {"namespaces": [name], **spec}}


def volcano_queue(name: str, **spec) -> dict:
    return {"apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": name}, "spec": spec}


def elastic_quota(name: str, least: int, most: int) -> dict:
    """Of GPUs. CPU and memory follow in the proportions of a node."""
    def amounts(gpus: int) -> dict:
        return {GPU: gpus, "cpu": 8 * gpus, "memory": f"{32 * gpus}Gi"}

    return {"apiVersion": COSCHEDULING, "kind": "ElasticQuota", "metadata": {"name": name, "namespace": name},
            "spec": {"min": amounts(least), "max": amounts(most)}}


def definition_of(api: str, kind: str, scope: str) -> dict:
    """A CRD with the names of the real one, which accepts any fields."""
    made, plural = definition(api), kind.lower() + "s"
    made["metadata"]["name"] = f"{plural}.{made['spec']['group']}"
    made["spec"] |= {"scope": scope, "names": {"kind": kind, "plural": plural}}
    return made


def within(team: str, *objects: dict) -> list[dict]:
    return [each | {"metadata": each["metadata"] | {"namespace": team}} for each in objects]


def team_pods(team: str, count: int, gpus: int = 1, **spec) -> list[dict]:
    return within(team, *(gpu_pod(f"{team}-{i}", team, gpus, **spec) for i in range(count)))
