"""Workloads as manifests and dumps have them, for the tests of `simulate` and `capacity`."""

import copy
import http.server
import json
import re
import threading

from harness import FileTest, berth, controller, pod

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


def changed(original: dict, path: str, value) -> dict:
    """A copy with the value at a dotted path."""
    result = holder = copy.deepcopy(original)
    *parents, last = path.split(".")
    for key in parents:
        holder = holder[int(key)] if isinstance(holder, list) else holder.setdefault(key, {})
    holder[last] = value
    return result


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


class VerdictTest(PlanningTest):
    def run_on(self, objects: list, *flags, apply: list | None = None, command: str = "simulate"):
        applied = ["--apply", self.write(apply, "apply.json")] if apply is not None else []
        return berth(command, "-f", self.write(objects), *applied, *flags)

    def conditions_met(self, objects: list, *flags, apply: list | None = None) -> set[str]:
        run = self.run_on(objects, *flags, "--fail-on", "pending,new-pending,preemption,blocked,outage,lost,unmodelled",
                          apply=apply)
        met = set(re.findall(r"--fail-on (\S+): the condition is met", run.stderr))
        self.assertEqual(run.returncode, 3 if met else 0, run.stderr)
        return met

    def assumed(self, objects: list, *flags, apply: list | None = None) -> list:
        return [each["object"] for each in self.simulate(objects, *flags, apply=apply)["unmodelled"]]

    def serve(self, objects: list, namespace: str = "") -> list:
        """Flags for a local server that lists the objects."""
        class Lister(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                resource = self.path.split("?")[0].rsplit("/", 1)[-1]
                items = [each for each in objects if each["kind"].lower() + "s" == resource]
                version = {"major": "1", "minor": "34", "gitVersion": "v1.34.0"}
                body = json.dumps(version if resource == "version" else {"metadata": {}, "items": items}).encode()
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        Lister.protocol_version = "HTTP/1.1"
        server = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Lister))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(server.shutdown)
        return ["--kubeconfig", self.write({
            "current-context": "c", "users": [{"name": "c", "user": {}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c", "namespace": namespace}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}]}, "kubeconfig")]
