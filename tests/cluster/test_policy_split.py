"""A policy with nothing but a cap keeps its split, beside the real workload controllers."""

import contextlib
import threading
import time
from collections import Counter

from controlplane import ApiError, path_of, wait_for
from harness import ClusterTest, cluster_policy, controller, main, node, pod, policy, unit

READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


class SplitTest(ClusterTest):
    controllers = ["deployment", "replicaset", "statefulset"]

    def setUp(self) -> None:
        super().setUp()
        self.dead: set[str] = set()
        self.made: set[str] = set()
        self.most_on_demand = 0
        self.create(*(node(f"{pool}-{i}", pool=pool) for pool in ("od", "spot") for i in range(3)))
        stop = threading.Event()
        thread = threading.Thread(target=self.play_kubelets, args=[stop])
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(stop.set)

    def play_kubelets(self, stop: threading.Event) -> None:
        """A pod takes half a second to start and a second to stop. On a dead node it does neither."""
        first_seen: dict[tuple, float] = {}
        while not stop.wait(0.1):
            pods = self.plane.pods()
            self.made |= {each["metadata"]["uid"] for each in pods}
            self.most_on_demand = max(self.most_on_demand, self.staying(pods).get("od", 0))
            for each in pods:
                host, is_leaving = each["spec"].get("nodeName"), "deletionTimestamp" in each["metadata"]
                if not host or host in self.dead:
                    continue
                age = time.monotonic() - first_seen.setdefault((each["metadata"]["uid"], is_leaving), time.monotonic())
                with contextlib.suppress(ApiError):
                    if is_leaving and age > 1:
                        self.plane.call("DELETE", path_of(each), {
                            "gracePeriodSeconds": 0, "preconditions": {"uid": each["metadata"]["uid"]}})
                    elif not is_leaving and age > 0.5 and each["status"]["phase"] == "Pending":
                        self.plane.call("PATCH", path_of(each) + "/status", READY)

    def staying(self, pods: list[dict] | None = None) -> dict[str, int]:
        hosts = (each["spec"].get("nodeName", "pending") for each in (self.plane.pods() if pods is None else pods)
                 if "deletionTimestamp" not in each["metadata"])
        return dict(Counter(host.split("-")[0] for host in hosts))

    def settles_at(self, on_demand: int, spot: int, revision: str | None = None) -> None:
        def is_at_rest() -> bool:
            pods = [each for each in self.plane.pods() if each["spec"].get("nodeName") not in self.dead]
            return len(pods) == on_demand + spot and all(
                each["status"]["phase"] == "Running" and "deletionTimestamp" not in each["metadata"]
                and each["metadata"].get("annotations", {}).get("revision") == revision for each in pods)

        wait_for(is_at_rest, "the pods to come to rest", 90, 0.1)
        self.assertEqual(self.staying(), {"od": on_demand, "spot": spot})

    def run_workload(self, kind: str, replicas: int, **spec) -> dict:
        workload = controller(kind, pod("web", terminationGracePeriodSeconds=30), replicas=replicas, **spec)
        self.create(workload)
        return workload

    def roll(self, workload: dict, revision: str | None) -> None:
        annotations = {"revision": revision} if revision else None
        self.plane.call("PATCH", path_of(workload), {"spec": {"template": {"metadata": {"annotations": annotations}}}})

    def lose_a_node(self, taint: str) -> None:
        host = next(name for each in self.plane.pods()
                    if (name := each["spec"]["nodeName"]).startswith("od") and name not in self.dead)
        self.dead |= {host} if taint == "unreachable" else set()
        taints = [{"key": f"node.kubernetes.io/{taint}", "effect": "NoSchedule"}]
        self.plane.call("PATCH", f"/api/v1/nodes/{host}", {"spec": {"taints": taints}})
        self.plane.call("DELETE", f"/api/v1/namespaces/default/pods?fieldSelector=spec.nodeName%3D{host}")

    def survives_everything(self, kind: str, on_demand: int, spot: int, **spec) -> None:
        self.start()
        workload = self.run_workload(kind, on_demand + spot, **spec)
        self.settles_at(on_demand, spot)
        self.roll(workload, "2")
        self.settles_at(on_demand, spot, "2")
        self.assertEqual(len(self.made), 2 * (on_demand + spot), "no pod is restarted twice")
        self.plane.call("PATCH", path_of(workload), {"spec": {"replicas": 1}})
        self.eventually(lambda: sum(self.staying().values()), 1)
        self.plane.call("PATCH", path_of(workload), {"spec": {"replicas": on_demand + spot}})
        self.settles_at(on_demand, spot, "2")
        # A StatefulSet does not replace a pod on a dead node.
        for taint in ["unschedulable"] + ["unreachable"] * (kind == "Deployment"):
            self.lose_a_node(taint)
            self.settles_at(on_demand, spot, "2")

    def warnings(self, name: str) -> dict[str, str]:
        events = self.plane.call("GET", f"/api/v1/events?fieldSelector=type%3DWarning,involvedObject.name%3D{name}")
        return {each["reason"]: each["message"] for each in events["items"]}

    def test_a_deployment_that_may_lack_no_replica(self):
        self.create(policy(unit("od", 10, maxCount=2), unit("spot", 5)))
        self.survives_everything("Deployment", 2, 1)
        self.assertEqual(self.most_on_demand, 2)

    def test_terminating_pods_that_count_as_an_earlier_crd_stored_it(self):
        self.create(policy(unit("od", 10, maxCount=5), unit("spot", 5), matchPolicy={"ignoreTerminatingPod": False}))
        self.survives_everything("Deployment", 5, 2)
        self.assertEqual(self.most_on_demand, 5)

    def test_a_share(self):
        self.create(policy(unit("od", 10, maxPercent=30), unit("spot", 5)))
        self.survives_everything("Deployment", 3, 7)

    def test_a_stateful_set(self):
        self.create(policy(unit("od", 10, maxCount=2), unit("spot", 5)))
        self.survives_everything("StatefulSet", 2, 2, podManagementPolicy="Parallel", serviceName="web")
        self.assertEqual(self.most_on_demand, 2)

    def test_leaders_that_are_killed_in_a_rollout_and_a_rollback(self):
        self.create(policy(unit("od", 10, maxCount=9), unit("spot", 5)))
        self.start()
        web = self.run_workload("Deployment", 12)
        self.settles_at(9, 3)
        for revision in ("2", None):
            before = len(self.made)
            self.roll(web, revision)
            for created in (1, 8):
                wait_for(lambda: len(self.made) >= before + created, "new pods")
                self.processes[-1].kill()
                self.start()
            self.settles_at(9, 3, revision)
        self.assertEqual((self.most_on_demand, len(self.made)), (9, 36))

    def test_a_split_that_cannot_be_kept_is_an_event(self):
        self.create(policy(unit("od", 10, maxCount=2), unit("spot", 5), name="tight"))
        self.start()
        web = self.run_workload("Deployment", 2)
        self.eventually(self.staying, {"od": 2})
        self.roll(web, "2")
        self.settles_at(1, 1, "2")
        self.assertIn("unit od has 1 of 2", wait_for(lambda: self.warnings("tight").get("SplitNotKept"), "the event"))

    def test_a_cluster_wide_policy_follows_a_namespaces_labels_and_is_loud_about_mistakes(self):
        self.addCleanup(self.plane.call, "PATCH", "/api/v1/namespaces/default", {"metadata": {"labels": {"tier": None}}})
        self.create(cluster_policy(unit("od", 10, maxCount=2), unit("spot", 5), unit("sopt", 1), namespaces={"tier": "web"},
                                   perWorkload=True))
        self.start()
        self.eventually(lambda: set(self.warnings("fleet")), {"NoPodsSelected", "UnitsWithoutNodes"})
        self.eventually(lambda: "UnitsWithoutNodes,NoPodsSelected" in self.kubectl("get", "clusterresourcepolicies"), True)
        self.create(pod("bare", nodeName="spot-0"))
        self.plane.call("PATCH", "/api/v1/namespaces/default", {"metadata": {"labels": {"tier": "web"}}})
        self.eventually(lambda: "spot 1" in self.kubectl("get", "clusterresourcepolicies"), True)
        self.create(*(controller("Deployment", pod(app, app=app), replicas=3) for app in ("web", "api")))
        self.eventually(lambda: "od 4/2 each, spot 3" in self.kubectl("get", "clusterresourcepolicies"), True)
        self.assert_ledger_is_clean()


if __name__ == "__main__":
    main()
