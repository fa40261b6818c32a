"""ResourcePolicy when a pool is lost: overflow, moves back, percentages and the demand for nodes."""

import json
import threading
import time

from autoscalers import causes_scale_up
from controlplane import ApiError, free_port, path_of, wait_for
from harness import COST, POLICY_API, PATIENT_LEASE, ClusterTest, berth, controller, main, node, pod, policy, unit
from proxy import Proxy

CAPACITY = "/api/v1/namespaces/capacity"
CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/resourcepolicies.scheduling.sigs.x-k8s.io"


def is_ready(each: dict) -> bool:
    return each["status"]["phase"] == "Running" and "deletionTimestamp" not in each["metadata"]


class ProductionPolicyTest(ClusterTest):
    controllers = ["deployment", "replicaset", "statefulset", "job", "ttl-after-finished", "disruption"]

    def scale(self, workload: dict, replicas: int) -> None:
        self.plane.call("PATCH", path_of(workload), {"spec": {"replicas": replicas}})

    def raised(self, rule: dict) -> set[str]:
        conditions = self.find(path_of(rule)).get("status", {}).get("conditions", [])
        return {each["type"] for each in conditions if each["status"] == "True"}

    def records(self, data: str = "data") -> dict:
        return json.loads(berth("ledger", "show", "--data-dir", self.dir / data, "-o", "json").stdout)["records"]

    def ready_pods(self) -> int:
        return sum(map(is_ready, self.plane.pods()))

    def watch_least_ready(self) -> list[int]:
        """Follows every change to the pods. The list's last item is the fewest that have been ready at once."""
        listed = self.plane.call("GET", "/api/v1/namespaces/default/pods")
        ready = {each["metadata"]["uid"] for each in listed["items"] if is_ready(each)}
        least = [len(ready)]
        stream = self.plane.watch("/api/v1/pods?resourceVersion=" + listed["metadata"]["resourceVersion"])

        def follow():
            for event in stream:
                counts = event["type"] != "DELETED" and is_ready(event["object"])
                (ready.add if counts else ready.discard)(event["object"]["metadata"]["uid"])
                least.append(min(least[-1], len(ready)))

        threading.Thread(target=follow, daemon=True).start()
        return least

    def lose_spot(self, start, replicas: int = 10, **rebalance) -> dict:
        """Runs the replicas as 3 and the rest, takes spot away, and waits for the overflow."""
        rule = policy(unit("od", 10, maxCount=3, overflow={"after": "2s", "maxCount": 8}), unit("spot", 5),
                      rebalance={"minAge": "0", **rebalance})
        self.create(node("od-1", pool="od"), node("spot-1", pool="spot"), rule)
        start()
        self.run_kubelets()
        self.create(controller("Deployment", pod("web"), replicas=replicas))
        self.eventually(self.split, {"od": 3, "spot": replicas - 3})
        self.plane.remove(node("spot-1"))
        self.find("/api/v1/namespaces/default/pods?gracePeriodSeconds=0&fieldSelector=spec.nodeName%3Dspot-1", "DELETE")
        return rule

    def test_pods_overflow_while_spot_is_gone_and_move_back_one_at_a_time(self):
        rule = self.lose_spot(self.start)
        self.eventually(self.split, {"od": 8, "pending": 2})
        self.eventually(lambda: self.raised(rule), {"OverflowInUse", "PodsWaiting", "UnitsWithoutNodes"})
        self.assertEqual(sum(int(each["metadata"].get("annotations", {}).get(COST,
                                                                             0)) < 0 for each in self.plane.pods()), 5)
        budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
                  "metadata": {"name": "web", "namespace": "default"},
                  "spec": {"minAvailable": 10, "selector": {"matchLabels": {"app": "web"}}}}
        self.create(budget)
        self.addCleanup(self.plane.remove, budget)
        self.create(node("spot-2", pool="spot"))
        self.eventually(self.ready_pods, 10)
        least = self.watch_least_ready()
        time.sleep(2)
        self.assertEqual(self.split(), {"od": 8, "spot": 2}, "the budget allows no move")
        self.plane.call("PATCH", path_of(budget), {"spec": {"minAvailable": 1}})
        self.eventually(self.split, {"od": 3, "spot": 7})
        self.eventually(lambda: self.raised(rule), set())
        self.assertEqual(least[-1], 9)
        self.assert_ledger_is_clean()

    def test_moves_spare_an_only_replica_and_data_on_a_node(self):
        self.create(node("spot-1", pool="spot"),
                    policy(unit("od", 10), unit("spot", 5), podSelector={}, rebalance={"minAge": "0"}))
        self.start()
        self.run_kubelets()
        scratch = [{"name": "data", "emptyDir": {}}]
        self.create(controller("Deployment", pod("only", app="only"), replicas=1),
                    controller("Deployment", pod("data", app="data", volumes=scratch), replicas=2),
                    controller("Deployment", pod("web"), replicas=2),
                    controller("StatefulSet", pod("db", app="db"), replicas=2, serviceName="db"))
        self.eventually(self.ready_pods, 7)
        self.create(node("od-1", pool="od"))

        def on_demand() -> list[str]:
            pods = self.plane.pods("fieldSelector=spec.nodeName%3Dod-1")
            return sorted(each["metadata"]["labels"]["app"] for each in pods)

        self.eventually(lambda: (on_demand(), self.ready_pods(), self.records()), (["db", "db", "web", "web"], 7, {}))
        time.sleep(2)
        self.assertEqual(on_demand(), ["db", "db", "web", "web"])

    def test_kills_during_overflow_and_moves_break_no_limit_and_strand_nothing(self):
        def restart():
            for process in self.processes:
                process.kill()
            self.start().says("scheduling, after")

        self.lose_spot(restart)
        # The wait began with the pods' condition, so restarts that come sooner than it ends do not put it off.
        deadline = time.monotonic() + 60
        while self.split().get("od") != 8:
            self.assertLess(time.monotonic(), deadline)
            self.assertLessEqual(self.split().get("od"), 8)
            time.sleep(0.5)
            restart()
        self.create(node("spot-2", pool="spot"))
        self.eventually(self.ready_pods, 10)
        least = self.watch_least_ready()
        for left in (6, 5, 4):
            wait_for(lambda: self.split()["od"] <= left, "a move", 60, 0.01)
            restart()
        self.eventually(self.split, {"od": 3, "spot": 7}, 150)
        self.assertGreaterEqual(least[-1], 9)
        self.eventually(self.records, {})

    def test_a_successor_finishes_the_move_of_a_leader_that_died_before_its_eviction(self):
        proxy, asked = Proxy(self.plane), threading.Event()
        proxy.rule = lambda method, path: path.endswith("/eviction") and (asked.set() or time.sleep(600))

        def start():
            # The first leader under a Lease cannot know what went before it, and puts moves off.
            first = self.start(*PATIENT_LEASE, data="one")
            first.says("scheduling, after")
            first.popen.terminate()
            first.popen.wait()
            for data, kubeconfig, phrase in (("one", proxy.kubeconfig, "scheduling, after"), ("two", None, "following")):
                self.start(*PATIENT_LEASE, f"--peer-listen=127.0.0.1:{free_port()}", data=data,
                           kubeconfig=kubeconfig).says(phrase)

        self.lose_spot(start, 4)
        self.eventually(self.split, {"od": 4})
        self.create(node("spot-2", pool="spot"))
        self.assertTrue(asked.wait(60))
        wait_for(lambda: self.records("two"), "the move in the standby's ledger")
        self.processes[1].kill()
        self.eventually(self.split, {"od": 3, "spot": 1}, 150)

    def test_a_percentage_holds_through_growth_scale_down_and_a_rollout(self):
        web = controller("Deployment", pod("web"), replicas=10)
        self.create(node("od-1", pool="od"), node("spot-1", pool="spot"),
                    policy(unit("od", 10, maxPercent=30), unit("spot", 5)))
        self.start()
        self.run_kubelets()
        self.create(web)
        for replicas, share in ((10, 3), (40, 12), (21, 7), (4, 2), (10, 3)):
            self.scale(web, replicas)
            self.eventually(self.split, {"od": share, "spot": replicas - share})
            self.eventually(self.ready_pods, replicas)
        self.plane.call("PATCH", path_of(web), {"spec": {"template": {"metadata": {"annotations": {"revision": "2"}}}}})
        self.eventually(lambda: [each["metadata"].get("annotations", {}).get("revision") for each in self.plane.pods()],
                        ["2"] * 10)
        self.eventually(self.split, {"od": 3, "spot": 7})

    def test_placeholders_ask_for_the_unit_that_pods_wait_for(self):
        def placeholders():
            return self.plane.call("GET", f"{CAPACITY}/pods")["items"]

        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "capacity"}})
        self.create(node("od-1", pool="od"), policy(unit("od", 10, maxCount=2), unit("spot", 5, requestCapacity=True)))
        first = self.start("--capacity-namespace=capacity")
        tenants = pod("web", 250, serviceAccountName="tenant", tolerations=[{"key": "spot", "operator": "Exists"}])
        tenants["spec"]["containers"][0] |= {"image": "tenant-image", "command": ["tenant-command"]}
        self.create(controller("Deployment", tenants, replicas=6))
        self.eventually(lambda: [causes_scale_up(each) for each in placeholders()], [True] * 4)
        self.assertFalse(any(map(causes_scale_up, self.plane.pods("fieldSelector=metadata.namespace%3Ddefault"))))
        spec = placeholders()[0]["spec"]
        in_spot = {"key": "pool", "operator": "In", "values": ["spot"]}
        self.assertEqual(spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"],
                         {"nodeSelectorTerms": [{"matchExpressions": [in_spot]}]})
        self.assertEqual(spec["containers"][0]["resources"]["requests"]["cpu"], "250m")
        self.assertIn({"key": "spot", "operator": "Exists"}, spec["tolerations"])
        self.assertNotIn("tenant", json.dumps(spec))

        # Without Berth nothing moves the Job's deadline, and a successor replaces the Job without doubling the demand.
        job = self.plane.call("GET", "/apis/batch/v1/namespaces/capacity/jobs")["items"][0]
        self.assertLess(job["spec"]["activeDeadlineSeconds"], 120)
        first.kill()
        self.start("--capacity-namespace=capacity")
        self.eventually(lambda: [causes_scale_up(each) and job["metadata"]["name"] not in each["metadata"]["name"]
                                 for each in placeholders()], [True] * 4)
        self.create(node("spot-1", pool="spot"))
        self.eventually(placeholders, [])
        self.assertEqual(self.split(), {"od": 2, "spot": 4})

    def test_a_policy_that_cannot_be_read_holds_its_pods(self):
        crd = self.find(CRD)
        strategy = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["strategy"]
        strategy["enum"].append("later")
        self.plane.call("PUT", CRD, crd)
        rule = policy(unit("od", 1, maxCount=1, maxResources={"cpus": "1"}), strategy="later", matchLabelKeys=["absent"])

        def is_stored():
            try:
                return self.plane.create(rule)
            except ApiError:
                return None

        wait_for(is_stored, "the edited CRD")
        self.create(node("od-1", pool="od"), pod("held"), pod("other", app="other"))
        self.start()
        self.node_of("other")
        self.why_pending("held", 'ResourcePolicy web cannot be read: spec.strategy: "later"')
        self.eventually(lambda: self.raised(rule), {"Unreadable", "PodsWaiting"})
        self.plane.call("PATCH", path_of(rule), {"spec": {"strategy": "required"}})
        self.node_of("held")
        self.eventually(lambda: self.raised(rule), {"UnknownResources", "UnusedLabelKeys"})

    def test_disabled_it_is_neither_watched_nor_written(self):
        proxy, asked = Proxy(self.plane), []
        proxy.rule = lambda method, path: asked.append(path)
        self.create(node("spot-1", pool="spot"), policy(unit("od", 1)), pod("free"))
        plugins = {"multiPoint": {"disabled": [{"name": "ResourcePolicy"}]}}
        self.start(kubeconfig=proxy.kubeconfig, profiles=[{"plugins": plugins}])
        self.assertEqual(self.node_of("free"), "spot-1")
        time.sleep(1.5)
        self.assertEqual([path for path in asked if POLICY_API in path], [])
        self.assertNotIn("annotations", self.get("free")["metadata"])


if __name__ == "__main__":
    main()
