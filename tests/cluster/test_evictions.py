"""A set of evictions is finished, against a real API server: after requests that fail, and after a leader's death."""

import re
import threading

from controlplane import wait_for
from gangs import COSCHEDULING, definition, gpu_pod, group, members, rack
from harness import ClusterTest, main
from proxy import Proxy


class EvictionTest(ClusterTest):
    installs_crd = False

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.plane.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition(COSCHEDULING))
        wait_for(lambda: cls.find(f"/apis/{COSCHEDULING}/podgroups"), "the CRD")
        cls.plane.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"},
                          "value": 1000})

    def empty_cluster(self) -> None:
        self.find(f"/apis/{COSCHEDULING}/namespaces/default/podgroups", "DELETE")
        super().empty_cluster()

    def running(self) -> int:
        return sum("nodeName" in each["spec"] for each in self.plane.pods("labelSelector=app%3Djob"))

    def preempt_one_of_a_gang(self):
        """Starts a leader whose deletions fail after the first. Returns it and its proxy once one has failed."""
        proxy, deleted, failed = Proxy(self.plane), [], threading.Event()

        def rule(method: str, path: str):
            if method != "DELETE" or not re.search("/pods/job-", path):
                return None
            deleted.append(path)
            if len(deleted) == 1:
                return None
            failed.set()
            return 500, {}, b""

        proxy.rule = rule
        self.create(*rack("a", 4), group("job", 4), *members("job", 4))
        leader = self.start(kubeconfig=proxy.kubeconfig)
        self.eventually(self.running, 4)
        self.create(gpu_pod("urgent", "urgent", priorityClassName="high"))
        self.assertTrue(failed.wait(60))
        self.node_of("urgent")
        self.assertEqual(self.running(), 3)
        return leader, proxy

    def test_failed_deletions_are_repeated_and_each_victim_is_told_why(self):
        _, proxy = self.preempt_one_of_a_gang()
        proxy.rule = lambda method, path: None
        self.eventually(self.running, 0)
        urgent = self.get("urgent")

        def notes() -> list[str]:
            events = self.find("/apis/events.k8s.io/v1/namespaces/default/events")["items"]
            return [each["note"] for each in events if each.get("related", {}).get("uid") == urgent["metadata"]["uid"]]

        self.eventually(lambda: len(notes()), 4)
        self.assertTrue(all("the preemptor is default/urgent" in each for each in notes()), notes())
        self.assertEqual(sum("because PodGroup default/job cannot run without" in each for each in notes()), 3)

    def test_a_successor_finishes_the_gang_and_binds_no_replacement_beside_it(self):
        leader, _ = self.preempt_one_of_a_gang()
        leader.kill()
        self.create(*rack("b", 1), members("job", 5)[-1])
        self.start()
        self.eventually(self.running, 0)
        self.why_pending("job-4", "waits until 4 of its pods exist")


if __name__ == "__main__":
    main()
