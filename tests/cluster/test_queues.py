"""Queues against a real API server, with the real Job, Deployment, claim and disruption controllers.

$CLUSTER_AUTOSCALER names the real program. Without it, a stand-in with its rules runs.
"""

import json
import threading
from collections import Counter

import devices
from autoscalers import autoscaler, ready_node
from controlplane import path_of, wait_for
from gangs import COSCHEDULING, GPU, VOLCANO, definition, gpu_node, gpu_pod, group, join
from harness import ROOT, ClusterTest, controller, main
from manifests import budget, deployment
from proxy import Proxy
from queues import BERTH_QUEUES, definition_of, elastic_quota, namespace, queue, team_pods, volcano_queue, within

DEVICES = "deviceclass.resource.kubernetes.io/" + devices.GPU


def with_devices(name: str) -> dict:
    """A pod with a claim of its own for two devices."""
    return gpu_pod(name, name, 0, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "two"}])


def job(team: str, name: str, size: int) -> list[dict]:
    template = join(with_devices(name), name)
    spec = {"parallelism": size, "completions": size, "backoffLimit": 100, "podReplacementPolicy": "Failed",
            "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]},
            "template": {"metadata": {"labels": template["metadata"]["labels"]},
                         "spec": template["spec"] | {"restartPolicy": "Never"}}}
    made = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
    return within(team, group(name, size), made)


class QueueTest(ClusterTest):
    controllers = ["job", "deployment", "replicaset", "disruption", "resourceclaim-controller"]

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.plane.create_all([definition(COSCHEDULING), definition(VOLCANO), definition_of(VOLCANO, "Queue", "Cluster"),
                              definition_of(COSCHEDULING, "ElasticQuota", "Namespaced")])
        cls.kubectl("wait", "--for=condition=Established", "crd", "--all")

    def empty_cluster(self) -> None:
        for api in (BERTH_QUEUES, VOLCANO):
            self.find(f"/apis/{api}/queues", "DELETE")
        super().empty_cluster()

    def running(self, *teams: str) -> dict:
        return dict(Counter(each["metadata"]["labels"]["app"] for each in self.plane.pods()
                            if each["metadata"]["namespace"] in teams and "nodeName" in each["spec"]
                            and "deletionTimestamp" not in each["metadata"]))

    def status_of(self, made: dict) -> dict:
        return self.find(path_of(made)).get("status", {})

    def reasons_in(self, team: str) -> Counter:
        return Counter(condition["reason"] for each in self.plane.pods(f"fieldSelector=metadata.namespace%3D{team}")
                       for condition in each["status"].get("conditions", []) if condition["status"] == "False")

    def end_victims(self, count: int) -> None:
        """As their kubelets would. The Job controller lets a pod go only once it has failed."""
        def victims() -> list[dict]:
            return [each for each in self.plane.pods("fieldSelector=status.phase%3DRunning")
                    if "deletionTimestamp" in each["metadata"]]

        self.eventually(lambda: len(victims()), count)
        for each in victims():
            self.plane.call("PATCH", path_of(each) + "/status", {"status": {"phase": "Failed"}})

    def test_an_autoscaler_buys_nodes_only_for_what_the_limit_allows(self):
        def spot_nodes() -> int:
            return len(self.find("/api/v1/nodes?labelSelector=pool%3Dspot")["items"])

        self.create(ready_node("od-0", "1", "od"), queue("default", limit={"cpu": 12}))
        self.start()
        self.enterContext(autoscaler(self.plane, "8", drains=False))
        self.create(deployment("web", 10, 6000))
        for bought in (2, 3):
            self.eventually(lambda: self.running("default"), {"web": bought})
            self.eventually(lambda: self.reasons_in("default"), {"WaitingForQuota": 10 - bought})
            self.assertEqual(spot_nodes(), bought)
            self.plane.call("PATCH", path_of(queue("default")), {"spec": {"limit": {"cpu": 18}}})

    def test_three_teams_with_gangs_and_claims_when_the_leader_dies_during_a_reclaim(self):
        teams = ("research", "serving", "vision")
        template = {"apiVersion": devices.API, "kind": "ResourceClaimTemplate", "metadata": {"name": "two"},
                    "spec": {"spec": {"devices": devices.exactly(gpu=devices.wanted(devices.GPU, 2))}}}
        self.create(*map(namespace, teams), devices.device_class(devices.GPU))
        for name in ("n-0", "n-1", "n-2", "n-3"):
            self.create(gpu_node(name, 0), *devices.pool(devices.GPU, name, [[{"name": f"gpu-{i}"} for i in range(4)]]))
        self.create(*(within(team, template)[0] for team in teams), queue("research", guaranteed={DEVICES: 6}),
                    queue("serving", guaranteed={DEVICES: 4}, limit={DEVICES: 4}), queue("vision", guaranteed={DEVICES: 6}))
        proxy, evicted, is_stuck = Proxy(self.plane), [], threading.Event()

        def only_one_eviction(method: str, path: str):
            if not path.endswith("/eviction"):
                return None
            evicted.append(path)
            if len(evicted) == 1:
                return None
            is_stuck.set()
            return 500, {}, b""

        proxy.rule = only_one_eviction
        self.run_kubelets()
        leader = self.start(kubeconfig=proxy.kubeconfig)
        self.create(*job("research", "older", 3),
                    *within("serving", controller("Deployment", with_devices("model"), replicas=3)))
        self.eventually(lambda: self.running(*teams), {"older": 3, "model": 2})
        self.create(*within("research", budget("older", minAvailable=3)), *job("research", "borrower", 3))
        self.eventually(lambda: self.running(*teams), {"older": 3, "model": 2, "borrower": 3})
        self.eventually(lambda: self.reasons_in("serving"), {"WaitingForQuota": 1})
        self.eventually(lambda: self.status_of(queue("research")).get("borrowed"), f"6 {DEVICES}")

        self.create(*job("vision", "claimant", 3))
        self.assertTrue(is_stuck.wait(60))
        leader.kill()
        self.assertEqual(self.running("research", "vision"), {"older": 3, "borrower": 2})
        successor = Proxy(self.plane)
        self.start(kubeconfig=successor.kubeconfig)
        # The Job controller backs off before it replaces the victims, so another Job tries for their room.
        self.create(*job("research", "again", 3))
        self.eventually(lambda: self.reasons_in("research")["Unschedulable"], 3)
        self.eventually(lambda: self.status_of(queue("research")).get("waitingPods"), 3)
        self.end_victims(3)
        self.eventually(lambda: self.running(*teams), {"older": 3, "model": 2, "claimant": 3})
        self.assertEqual(successor.statuses("POST", "/eviction"), [201, 201])
        self.assertEqual(self.running(*teams), {"older": 3, "model": 2, "claimant": 3})
        self.assertRegex(self.kubectl("get", "queues.berth.scheduling"),
                         rf"serving +4 {DEVICES} +4 {DEVICES} +0 {DEVICES} +1")

        # A single pod evicts no more while the claim controller has yet to free its victims' devices.
        self.plane.remove(within("research", budget("older"))[0])
        self.plane.call("PATCH", path_of(queue("serving")), {"spec": {"guaranteed": {DEVICES: 6}, "limit": None}})
        self.plane.call("PATCH", path_of(queue("research")), {"spec": {"guaranteed": {DEVICES: 4}}})
        self.end_victims(3)
        self.eventually(lambda: self.running(*teams), {"model": 3, "claimant": 3})
        self.assertEqual(successor.statuses("POST", "/eviction"), [201] * 5)

    def test_the_other_apis_get_their_status_and_a_group_waits_for_its_queue(self):
        limited = volcano_queue("limited", capability={GPU: 4}, affinity={})
        first, second = (group(name, 1, VOLCANO, queue="limited", minResources={GPU: 3}) for name in ("first", "second"))
        quota = elastic_quota("elastic", 1, 2)
        self.create(namespace("elastic"))
        self.create(gpu_node("n"), limited, quota, first, *team_pods("elastic", 3, schedulerName="volcano"))
        self.start(profiles=[{"schedulerName": "volcano"}])
        self.eventually(lambda: self.status_of(first).get("phase"), "Inqueue")
        self.create(second, join(gpu_pod("worker", "worker", 3, schedulerName="volcano"), "first", VOLCANO))
        self.eventually(lambda: self.status_of(limited),
                        {"state": "Open", "allocated": {"cpu": "100m", "memory": "500Mi", GPU: "3"}})
        self.eventually(lambda: self.status_of(quota).get("used", {}).get(GPU), "2")
        self.eventually(lambda: self.status_of(second).get("phase"), "Pending")
        wait_for(lambda: "spec.affinity is not honoured" in json.dumps(self.find("/apis/events.k8s.io/v1/events")), "event")
        self.plane.remove(first)
        self.plane.remove(gpu_pod("worker", "worker"))
        self.eventually(lambda: self.status_of(second).get("phase"), "Inqueue")

    def test_the_crd_takes_the_examples_queues_and_shows_a_cycle(self):
        for text in (ROOT / "examples/queues.yaml").read_text().split("---\n")[:2]:
            self.kubectl("apply", "--dry-run=server", "-f", self.write(text))
        self.create(queue("hen", parent="egg"), queue("egg", parent="hen"))
        self.start()
        self.eventually(lambda: self.kubectl("get", "queues.berth.scheduling").count("ParentCycle"), 2)


if __name__ == "__main__":
    main()
