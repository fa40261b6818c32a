"""Berth starts from the API server's cache, which may lag, and still sees all that a predecessor did."""

import json
import threading

import hard_workloads
from controlplane import wait_for
from harness import ClusterTest, main, node, pod
from proxy import Proxy

PODS, CLAIMS = "/api/v1/pods", "/api/v1/persistentvolumeclaims"


def with_volume(name: str, **spec) -> list[dict]:
    """A volume, the claim that is bound to it, and a pod that mounts it."""
    return list(hard_workloads.with_claim(pod(name, **spec), zone=0))


class CachedListTest(ClusterTest):
    installs_crd = False

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.plane.create_all(each for i in range(501) for each in with_volume(f"unused-{i}")[:2])

    def setUp(self) -> None:
        super().setUp()
        self.create(node("crowded"), *(pod(f"old-{i}", 1, nodeName="crowded") for i in range(501)))
        self.proxy = Proxy(self.plane)
        self.asked: list[str] = []
        self.proxy.rule = lambda method, path: self.asked.append(path)

    def freeze_cache(self, collection: str) -> None:
        """From now on the cache answers as it would now, and its watches bring nothing."""
        frozen, ended = json.dumps(self.plane.call("GET", collection)).encode(), threading.Event()
        self.addCleanup(ended.set)

        def rule(method: str, path: str):
            self.asked.append(path)
            if path.startswith(f"{collection}?watch=1"):
                ended.wait()
            return path.startswith(f"{collection}?resourceVersion=0") and (200, {}, frozen)

        self.proxy.rule = rule

    def lists_of(self, collection: str) -> set[str]:
        queries = {"cached": "resourceVersion=0", "paged": "limit=500"}
        return {name for name, query in queries.items() for path in self.asked if path.startswith(f"{collection}?{query}")}

    def test_large_kinds_come_from_the_cache_and_small_ones_do_not(self):
        self.create(node("free", zone="zone-0"), *with_volume("running", nodeName="free"), *with_volume("new"))
        self.start(kubeconfig=self.proxy.kubeconfig)
        self.assertEqual(self.node_of("new"), "free")
        self.assertEqual(self.lists_of(CLAIMS), {"cached"})
        self.assertEqual(self.lists_of("/apis/storage.k8s.io/v1/csinodes"), {"paged"})
        self.assertIn("cached", self.lists_of(PODS))
        self.assertEqual(self.proxy.statuses("PATCH", "/status")[:1], [200])

    def test_a_binding_that_the_cache_lacks_keeps_its_room(self):
        self.create(node("small", cpu="1"), pod("new", 600))
        self.freeze_cache(PODS)
        self.create(pod("late", 600, nodeName="small"))
        self.start(kubeconfig=self.proxy.kubeconfig)
        self.why_pending("new", "Insufficient cpu")
        self.assertEqual(self.lists_of(PODS), {"cached", "paged"})

    def test_a_claim_that_the_cache_lacks_keeps_its_attachment(self):
        limit = hard_workloads.attach_limit(0)
        limit["spec"]["drivers"][0]["allocatable"]["count"] = 1
        self.create(node("node-0", zone="zone-0"), limit, *with_volume("second"))
        self.freeze_cache(CLAIMS)
        self.create(*with_volume("first", nodeName="node-0"))
        self.start(kubeconfig=self.proxy.kubeconfig)
        self.why_pending("second", "max volume count")
        self.assertEqual(self.lists_of(CLAIMS), {"cached", "paged"})

    def test_claims_are_listed_again_if_the_cache_lacks_one_whose_pod_has_an_open_grant(self):
        self.create(node("free", zone="zone-0"))
        self.freeze_cache(CLAIMS)
        self.create(*with_volume("granted"))
        slow = Proxy(self.plane)
        held, release = slow.hold_bindings()
        self.addCleanup(release.set)
        predecessor = self.start(kubeconfig=slow.kubeconfig)
        wait_for(lambda: held, "Binding")
        predecessor.kill()
        self.start(kubeconfig=self.proxy.kubeconfig).says("scheduling, after")
        self.assertEqual(self.lists_of(CLAIMS), {"cached", "paged"})

    def test_a_cache_that_fails_is_done_without(self):
        self.create(node("free"), pod("new"))
        self.proxy.rule = lambda method, path: "resourceVersion=0" in path and (200, {}, b'{"items":[')
        scheduler = self.start(kubeconfig=self.proxy.kubeconfig)
        self.assertEqual(self.node_of("new"), "free")
        self.assertIn("listing pods in pages", scheduler.log())

    def test_a_shadow_writes_no_nonce(self):
        self.start("--shadow", kubeconfig=self.proxy.kubeconfig).says("is complete")
        self.assertEqual(self.lists_of(PODS), {"cached"})
        self.assertEqual({method for method, path, _ in self.proxy.log if "/pods" in path}, {"GET"})


if __name__ == "__main__":
    main()
