"""A plain ResourcePolicy beside an autoscaler. That is a stand-in, unless $CLUSTER_AUTOSCALER names the real one."""

import time

from autoscalers import UNNEEDED_SECONDS, autoscaler, ready_node
from controlplane import path_of
from harness import ClusterTest, controller, main, pod, policy, unit
from workloads import one_per_host


class AutoscalerTest(ClusterTest):
    controllers = ["deployment", "replicaset", "job", "ttl-after-finished", "garbagecollector"]

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "capacity"}})

    def setUp(self) -> None:
        super().setUp()
        self.addCleanup(self.find, "/apis/batch/v1/namespaces/capacity/jobs?propagationPolicy=Background", "DELETE")
        self.create(ready_node("od-0", "64", "od"))
        self.start("--capacity-namespace=capacity")
        self.run_kubelets()
        self.enterContext(autoscaler(self.plane, "16"))

    def web(self) -> list[dict]:
        return self.plane.pods("labelSelector=app%3Dweb")

    def hosts(self) -> list[str]:
        return [each["spec"].get("nodeName", "pending") for each in self.web()]

    def pools(self) -> list[str]:
        return sorted(host.split("-")[0] for host in self.hosts())

    def nodes(self) -> set[str]:
        return {each["metadata"]["name"] for each in self.plane.call("GET", "/api/v1/nodes")["items"]}

    def scale(self, workload: dict, replicas: int) -> None:
        self.plane.call("PATCH", path_of(workload), {"spec": {"replicas": replicas}})

    def test_a_node_is_bought_kept_while_it_is_needed_and_then_removed(self):
        web = controller("Deployment", pod("web", 1000), replicas=6)
        self.create(policy(unit("od", 10, maxCount=2), unit("spot", 5)))
        self.create(web)
        self.eventually(self.pools, ["od"] * 2 + ["spot"] * 4)
        pods, nodes = {each["metadata"]["uid"] for each in self.web()}, self.nodes()
        time.sleep(3 * UNNEEDED_SECONDS)
        self.assertEqual(({each["metadata"]["uid"] for each in self.web()}, self.nodes(), len(nodes)), (pods, nodes, 2))
        self.scale(web, 2)
        self.eventually(self.nodes, {"od-0"})

    def test_a_node_that_was_kept_for_a_policy_goes_with_it(self):
        rule = policy(unit("od", 10, maxCount=1), unit("spot", 5))
        self.create(rule)
        self.create(controller("Deployment", pod("web", 1000), replicas=2))
        self.eventually(lambda: (self.pools(), str(self.web()).count("safe-to-evict': 'false")), (["od", "spot"], 2))
        self.plane.remove(rule)
        self.eventually(lambda: (self.pools(), self.nodes()), (["od", "od"], {"od-0"}))

    def test_a_node_whose_pods_fit_another_of_their_unit_is_removed(self):
        web = controller("Deployment", pod("web", 3000), replicas=7)
        self.create(policy(unit("od", 10, maxCount=1), unit("spot", 5)))
        self.create(web)
        self.eventually(lambda: (self.pools(), len(self.nodes())), (["od"] + ["spot"] * 6, 3))
        # A scale-down would empty a node by itself, so the fuller node's pods are made the first to go.
        fuller = max(set(self.hosts()), key=self.hosts().count)
        for each in self.web():
            if each["spec"]["nodeName"] == fuller:
                cheap = {"controller.kubernetes.io/pod-deletion-cost": "-1"}
                self.plane.call("PATCH", path_of(each), {"metadata": {"annotations": cheap}})
        self.scale(web, 5)
        self.eventually(lambda: (self.pools(), len(self.nodes())), (["od"] + ["spot"] * 4, 2))

    def test_replicas_that_must_not_share_a_node_get_one_each(self):
        # On-demand is under its cap, but no autoscaler can grow it.
        web = controller("Deployment", pod("web", 1000, affinity=one_per_host("web")), replicas=2)
        self.create(policy(unit("od", 10, maxCount=2), unit("spot", 5)))
        self.create(web)
        self.eventually(self.pools, ["od", "spot"])
        self.scale(web, 4)
        self.eventually(lambda: (self.pools(), len(self.nodes())), (["od"] + ["spot"] * 3, 4))


if __name__ == "__main__":
    main()
