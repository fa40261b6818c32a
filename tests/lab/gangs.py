"""PodGroups and their pods, for tests and benchmarks."""

import workloads

COSCHEDULING, VOLCANO = "scheduling.x-k8s.io/v1alpha1", "scheduling.volcano.sh/v1beta1"
KUBERNETES = "scheduling.k8s.io/v1beta1"
GPU = "nvidia.com/gpu"


def gpu_node(name: str, gpus: int = 8, **labels) -> dict:
    room = {"cpu": "64", "memory": "256Gi", "pods": "110", GPU: str(gpus)}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {workloads.HOST: name, **labels}},
            "status": {"capacity": room, "allocatable": room}}


def rack(name: str, nodes: int) -> list[dict]:
    return [gpu_node(f"{name}-{i}", rack=name) for i in range(nodes)]


def group(name: str, minimum: int, api: str = COSCHEDULING, within: str | None = None, **spec) -> dict:
    annotations = {"berth.scheduling/required-topology": within} if within else {}
    size = {"schedulingPolicy": {"gang": {"minCount": minimum}}} if api == KUBERNETES else {"minMember": minimum}
    return {"apiVersion": api, "kind": "PodGroup", "spec": size | spec,
            "metadata": {"name": name, "namespace": "default", "annotations": annotations}}


def gpu_pod(name: str, app: str, gpus: int = 8, **spec) -> dict:
    made = workloads.pod(name, app, terminationGracePeriodSeconds=0, **spec)
    if gpus:
        made["spec"]["containers"][0]["resources"]["limits"] = {GPU: gpus}
    return made


def join(made: dict, gang: str, api: str = COSCHEDULING) -> dict:
    if api == COSCHEDULING:
        made["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = gang
    elif api == VOLCANO:
        made["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": gang}
    else:
        made["spec"]["schedulingGroup"] = {"podGroupName": gang}
    return made


def members(gang: str, count: int, api: str = COSCHEDULING, **spec) -> list[dict]:
    return [join(gpu_pod(f"{gang}-{i}", gang, **spec), gang, api) for i in range(count)]


def definition(api: str, status_subresource: bool = True) -> dict:
    """A CRD with the names of the real one, which accepts any fields."""
    name, version = api.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": f"podgroups.{name}"},
            "spec": {"group": name, "scope": "Namespaced", "names": {"kind": "PodGroup", "plural": "podgroups"},
                     "versions": [{"name": version, "served": True, "storage": True, "schema": schema,
                                   "subresources": {"status": {}} if status_subresource else {}}]}}
