"""Holds `simulate` against the real controllers for zones that fail in part, and for a drain in steps."""

import json
import time
from collections import Counter

from controlplane import ApiError, path_of, program, wait_for
from harness import ClusterTest, berth, controller, main, node, pod

UNREACHABLE = "node.kubernetes.io/unreachable"


class OutageTest(ClusterTest):
    controllers = ["deployment", "replicaset", "disruption"]
    installs_crd = False

    def run_workloads(self, *workloads: dict) -> None:
        self.start()
        self.run_kubelets()
        self.create(*workloads)
        self.eventually(lambda: len(self.plane.pods("fieldSelector=status.phase%3DRunning")),
                        sum(each["spec"]["replicas"] for each in workloads), 120)

    def predict(self, *flags) -> dict:
        run = berth("simulate", "--kubeconfig", self.plane.kubeconfig, "-o", "json", *flags)
        self.assertEqual(run.returncode, 0, run.stderr)
        return json.loads(run.stdout)

    def assert_settles_at(self, observe, expected) -> None:
        agreeing, deadline = 0, time.monotonic() + 120
        while agreeing < 8 and time.monotonic() < deadline:
            agreeing = agreeing + 1 if (observed := observe()) == expected else 0
            time.sleep(0.3)
        self.assertEqual(observed, expected)

    def report(self, name: str, status: str) -> None:
        self.plane.call("PATCH", f"/api/v1/nodes/{name}/status",
                        {"status": {"conditions": [{"type": "Ready", "status": status}]}})

    def test_pods_leave_failed_nodes_unless_most_of_a_small_zone_is_down(self):
        zones = {"most": (5, 4), "some": (3, 1), "whole": (3, 3)}
        nodes = [node(f"{zone}-{i}", zone=zone, fate="down" if i < down else "up")
                 for zone, (size, down) in zones.items() for i in range(size)]
        down = {each["metadata"]["name"] for each in nodes if each["metadata"]["labels"]["fate"] == "down"}
        self.create(*nodes)

        def starting_on(zone: str) -> dict:
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [f"{zone}-0"]}]}
            affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": 100, "preference": term}]}}
            at_once = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}
            return controller("Deployment", pod(zone, app=zone, affinity=affinity, tolerations=[at_once]), replicas=1)

        self.run_workloads(*map(starting_on, zones))
        result = self.predict("--fail-nodes", "fate=down")
        predicted = {each["workload"].split("/")[-1]: each["bound"] for each in result["workloads"]}
        self.assertEqual((predicted, len(result["lost"])), ({"most": 0, "some": 1, "whole": 1}, 1))

        # The controller may taint one node before it has judged the zone, so the nodes without pods fail first.
        for each in nodes:
            name = each["metadata"]["name"]
            self.report(name, "Unknown" if name in down and not name.endswith("-0") else "True")
        self.spawn(program("kube-controller-manager"), f"--kubeconfig={self.plane.kubeconfig}", "--leader-elect=false",
                   "--secure-port=0", "--controllers=node-lifecycle-controller,taint-eviction-controller",
                   "--node-monitor-period=300ms",
                   "--node-monitor-grace-period=1h", "--node-startup-grace-period=1h",
                   "--node-eviction-rate=10").says("PartialDisruption", 120)
        for zone in zones:
            self.report(f"{zone}-0", "Unknown")

        def on_living_nodes() -> dict:
            found = Counter(each["metadata"]["labels"]["app"] for each in self.plane.pods()
                            if each["spec"].get("nodeName", "most-0") not in down)
            return {zone: found[zone] for zone in zones}

        self.assert_settles_at(on_living_nodes, predicted)

    def evict_from(self, name: str) -> int:
        """Tries each pod of the node once. Returns how many there were."""
        pods = self.plane.pods(f"fieldSelector=spec.nodeName%3D{name}")
        for each in pods:
            try:
                self.plane.call("POST", path_of(each) + "/eviction", {
                    "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": each["metadata"]["name"]}})
            except ApiError as error:
                self.assertIn(error.status, (404, 409, 429))
        return len(pods)

    def cordon(self, name: str) -> None:
        self.plane.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"unschedulable": True}})

    def test_a_full_cluster_drains_with_a_surge_and_not_without(self):
        self.create(node("a", "3", pool="full"), node("b", "3", pool="full"),
                    {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"},
                     "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}})
        self.run_workloads(controller("Deployment", pod("web", 1000), replicas=6))

        def by_node() -> Counter:
            return Counter(each["spec"].get("nodeName") for each in self.plane.pods())

        surged = self.predict("--drain", "pool=full", "--max-surge", 1)
        self.assertEqual((surged["blocked"], surged["delayed"]), ([], []))
        for name in "ab":
            self.create(node(f"{name}-new", "3", pool="full"))
            self.cordon(name)
            wait_for(lambda: self.evict_from(name) == 0, "an empty node", 120, 0.2)
            self.plane.call("DELETE", f"/api/v1/nodes/{name}")
        self.assert_settles_at(by_node, Counter(each["node"] for each in surged["placements"]))

        self.eventually(lambda: len(self.plane.pods("fieldSelector=status.phase%3DRunning")), 6)
        stopped = self.predict("--drain", "pool=full", "--max-unavailable", 1)
        self.cordon("a-new")
        self.assert_settles_at(lambda: (self.evict_from("a-new"), by_node()[None]),
                               (len(stopped["blocked"]), len(stopped["unschedulable"])))
        self.assertEqual(len(stopped["blocked"]), 2)


if __name__ == "__main__":
    main()
