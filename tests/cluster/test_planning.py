"""Holds `simulate` against a real API server with the real controllers and Berth, and tests `dump`."""

import copy
import json
import os
import random
import time
from collections import Counter
from dataclasses import dataclass, field

import workloads
from controlplane import ApiError, path_of, wait_for
from harness import ClusterTest, berth, controller, main, node, pod
from workloads import ZONE

SEED = int(os.environ.get("BERTH_SEED", "1"))
SECRET = "hunter2"
NEW_IMAGE = "pause:new"
UNREACHABLE = "node.kubernetes.io/unreachable"
EDITS = [(kind, edit) for kind in ("Deployment", "StatefulSet") for edit in ("scale", "rollout", "loss", "drain", "quota")]
EDITS += [("Deployment", "rollout"), ("Deployment", "loss"), ("DaemonSet", "rollout")]


@dataclass
class Scene:
    """A namespace with one workload and nodes of its own, so that no count depends on how scenes interleave."""

    name: str
    pods: int
    objects: list[dict] = field(default_factory=list)
    edited: dict | None = None


def draw_scene(rng: random.Random, name: str, kind: str, edit: str) -> Scene:
    """Each node has room for four pods."""
    count = rng.randint(2, 4)
    scene = Scene(name, count if kind == "DaemonSet" else 4 * count - rng.choice([0, 1, 2, 4]))
    fate = {"fate": edit} if edit in ("loss", "drain") else {}
    scene.objects = [node(f"{name}-{i}", "4", f"zone-{i}", scene=name, **(fate if i == 0 else {})) for i in range(count)]
    leaves_at_once = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}
    template = pod(name, 1000, name, nodeSelector={"scene": name}, tolerations=[leaves_at_once])
    template["spec"]["containers"][0] |= {"env": [{"name": "PASSWORD", "value": SECRET}], "args": [f"--key={SECRET}"],
                                          "readinessProbe": {"httpGet": {"port": 80}}, "ports": [{"containerPort": 80}]}
    if edit == "loss" and rng.random() < 0.5:
        template["spec"]["topologySpreadConstraints"] = [workloads.spread(name, ZONE)]
    surge, unavailable = rng.choice([(1, 0), (0, 1), ("25%", "25%"), (3, "40%")])
    rolling = {"maxSurge": surge, "maxUnavailable": unavailable}
    workload = controller(kind, template, **{
        "Deployment": {"replicas": scene.pods, "strategy": {"rollingUpdate": rolling}},
        "StatefulSet": {"replicas": scene.pods, "podManagementPolicy": "Parallel"},
        "DaemonSet": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": rng.randint(1, 2)}}}}[kind])
    workload["metadata"] |= {"namespace": name, "annotations": {"example.com/token": SECRET}}
    here = {"name": name, "namespace": name}
    if edit == "drain":
        limit = rng.choice([{"maxUnavailable": 1}, {"maxUnavailable": "20%"}, {"minAvailable": scene.pods - 2}])
        scene.objects.append({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": here,
                              "spec": {"selector": {"matchLabels": {"app": name}}, **limit}})
    if edit == "quota":
        hard = {rng.choice(["pods", "requests.cpu"]): str(scene.pods + rng.randint(1, 5))}
        scene.objects.append({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": here, "spec": {"hard": hard}})
    scene.objects.append(workload)
    # Every workload is applied again. One that has not changed must not roll out, though the dump lacks its secrets.
    scene.edited = copy.deepcopy(workload)
    if edit in ("scale", "quota"):
        scene.edited["spec"]["replicas"] += 6 if edit == "quota" else rng.choice([-3, 3, 7])
    if edit == "rollout":
        scene.edited["spec"]["template"]["spec"]["containers"][0] |= {
            "image": NEW_IMAGE, "resources": {"requests": {"cpu": rng.choice(["1", "100"]), "memory": "10Mi"}}}
    return scene


def predicted_counts(result: dict) -> Counter:
    counts = Counter()
    for row in result["workloads"]:
        scene = row["workload"].split("/")[1]
        counts.update({(scene, "bound"): row["bound"], (scene, "pending"): row["pending"], (scene, "new"): row["placed"]})
    counts.update((each["pod"].split("/")[0], "blocked") for each in result["blocked"])
    return +counts


class PlanningTest(ClusterTest):
    controllers = ["deployment", "replicaset", "statefulset", "daemonset", "disruption", "resourcequota",
                   "taint-eviction-controller"]
    installs_crd = False

    def apply(self, objects: list[dict]) -> str:
        file = self.write({"apiVersion": "v1", "kind": "List", "items": objects}, "applied.json")
        self.kubectl("apply", "--validate=false", "-f", file)
        return file

    def read_only_kubeconfig(self):
        rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "planner"}}
        self.create(rbac | {"kind": "ClusterRole", "rules": [rule]},
                    rbac | {"kind": "ClusterRoleBinding", "subjects": [{"kind": "User", "name": "planner"}],
                            "roleRef": {"kind": "ClusterRole", "name": "planner"}})
        settings = json.loads(self.plane.kubeconfig.read_text())
        settings["users"][0]["user"]["as"] = "planner"
        return self.write(settings | {"current-context": "elsewhere"}, "kubeconfig.json")

    def observed_counts(self, old_uids: set, drained: set) -> Counter:
        """Also tries to evict what is left on the drained nodes, as `kubectl drain` keeps doing."""
        counts = Counter()
        for each in self.plane.pods():
            scene, host = each["metadata"]["namespace"], each["spec"].get("nodeName")
            counts[scene, "bound" if host else "pending"] += 1
            counts[scene, "new"] += bool(host) and each["metadata"]["uid"] not in old_uids
            if host in drained:
                counts[scene, "blocked"] += 1
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": each["metadata"]["name"]}}
                try:
                    self.plane.call("POST", path_of(each) + "/eviction", eviction)
                except ApiError as error:
                    self.assertIn(error.status, (404, 409, 429))
        return +counts

    def test_the_same_edits_give_the_same_counts(self):
        rng = random.Random(SEED)
        scenes = [draw_scene(rng, f"{kind.lower()}-{edit}-{i}", kind, edit) for i, (kind, edit) in enumerate(EDITS)]
        kubeconfig = ["--kubeconfig", self.read_only_kubeconfig(), "--context", "lab"]
        self.create(*({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": each.name}} for each in scenes))
        self.apply([each for scene in scenes for each in scene.objects])
        self.start()
        self.run_kubelets()
        wait_for(lambda: len(self.plane.pods("fieldSelector=status.phase%3DRunning")) == sum(each.pods for each in scenes),
                 "running pods", 240, 0.5)

        dump = berth("dump", *kubeconfig)
        self.assertEqual(dump.returncode, 0, dump.stderr)
        self.assertNotIn(SECRET, dump.stdout)
        self.assertIn("PASSWORD", dump.stdout)
        self.assertIn(SECRET, berth("dump", *kubeconfig, "--keep-annotation", "example.com/").stdout)
        edits = ["--apply", self.write([each.edited for each in scenes], "edits.json"),
                 "--fail-nodes", "fate=loss", "--drain", "fate=drain"]
        predicted = predicted_counts(self.result("simulate", dump.stdout, *edits))
        live = berth("simulate", *kubeconfig, *edits, "-o", "json")
        self.assertEqual(predicted_counts(json.loads(live.stdout)), predicted, live.stderr)
        self.assertEqual({what for _, what in predicted}, {"bound", "pending", "new", "blocked"})

        old_uids = {each["metadata"]["uid"] for each in self.plane.pods()}
        self.apply([each.edited for each in scenes])
        nodes = [each for scene in scenes for each in scene.objects if each["kind"] == "Node"]
        taints = [{"key": UNREACHABLE, "effect": effect} for effect in ("NoSchedule", "NoExecute")]
        for each in nodes:
            if fate := each["metadata"]["labels"].get("fate"):
                spec = {"taints": taints} if fate == "loss" else {"unschedulable": True}
                self.plane.call("PATCH", path_of(each), {"spec": spec})
        drained = {each["metadata"]["name"] for each in nodes if each["metadata"]["labels"].get("fate") == "drain"}

        # The cluster must reach the predicted counts and then stay there.
        agreeing, deadline = 0, time.monotonic() + 240
        while agreeing < 8 and time.monotonic() < deadline:
            observed = self.observed_counts(old_uids, drained)
            agreeing = agreeing + 1 if observed == predicted else 0
            time.sleep(0.5)
        self.maxDiff = None
        self.assertEqual(dict(observed), dict(predicted), f"BERTH_SEED={SEED}")


if __name__ == "__main__":
    main()
