"""Workloads as manifests and dumps have them, for the tests of `simulate` and `capacity`."""

import copy

from harness import FileTest, controller, pod

HIGH = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1000}


def deployment(name: str = "web", replicas: int = 4, millicores: int = 1000, strategy: dict | None = None, **spec) -> dict:
    rolling = {"strategy": {"rollingUpdate": strategy}} if strategy else {}
    return controller("Deployment", pod(name, millicores, name, **spec), replicas=replicas, **rolling)


def owned_by(owner: dict, made: dict, **labels) -> dict:
    made = copy.deepcopy(made)
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"]}
    made["metadata"] |= {"ownerReferences": [reference | {"controller": True}], "uid": "uid-" + made["metadata"]["name"]}
    made["metadata"].setdefault("labels", {}).update(labels)
    return made


def running(workload: dict, *nodes: str) -> list[dict]:
    """The workload as a dump has it, with a pod on each of the nodes."""
    workload = copy.deepcopy(workload)
    name, template = workload["metadata"]["name"], workload["spec"]["template"]
    workload["metadata"]["uid"] = f"uid-{name}"
    objects, owner, hashed = [workload], workload, {"controller-revision-hash": "abc"}
    if workload["kind"] == "Deployment":
        hashed = {"pod-template-hash": "abc"}
        owner = owned_by(workload, workload | {"kind": "ReplicaSet", "metadata": {"name": f"{name}-abc"}})
        owner["spec"].pop("strategy", None)
        owner["spec"]["template"]["metadata"]["labels"].update(hashed)
        objects.append(owner)
    for i, node_name in enumerate(nodes):
        made = {"apiVersion": "v1", "kind": "Pod", "spec": template["spec"] | {"nodeName": node_name},
                "metadata": template["metadata"] | {"name": f"{owner['metadata']['name']}-{i}"}}
        objects.append(owned_by(owner, made, **hashed))
    return objects


def resized(workload: dict, cpu: str) -> dict:
    workload = copy.deepcopy(workload)
    workload["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpu
    return workload


def namespaced(kind: str, api_version: str = "v1", name: str = "rule", **spec) -> dict:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def budget(app: str = "web", name: str = "web", **spec) -> dict:
    return namespaced("PodDisruptionBudget", "policy/v1", name, selector={"matchLabels": {"app": app}}, **spec)


class PlanningTest(FileTest):
    def simulate(self, objects: list, *flags, apply: list | None = None) -> dict:
        return self.result("simulate", objects, *flags, *(["--apply", self.write(apply, "apply.json")] if apply else []))

    def counts(self, result: dict, name: str = "web", *fields: str) -> tuple:
        row = next(each for each in result["workloads"] if each["workload"].endswith("/default/" + name))
        return tuple(row[field] for field in fields or ("bound", "pending"))
