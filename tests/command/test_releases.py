"""Releases after v1.34, on files. No such kube-scheduler runs here, so the values follow its published formulas."""

import random

import hard_workloads
from harness import FileTest, berth, main, node, pod
from workloads import one_per_host

NEWER = ("--kubernetes-version", "1.36")
NEWEST = ("--kubernetes-version", "1.37")


def sized(name: str, cpu: int, gib: int, **spec) -> dict:
    made = pod(name, **spec)
    made["spec"]["containers"][0]["resources"]["requests"] = {"cpu": str(cpu), "memory": f"{gib}Gi"}
    return made


class ReleasesTest(FileTest):
    def scores(self, plugin: str, objects: list[dict], *flags) -> dict[str, int]:
        feasible = self.result("explain", objects, *flags)["pods"][0]["feasible"]
        return {each["node"]: each["scores"][plugin] for each in feasible}

    def test_balance_is_scored_by_its_change(self):
        # Each node has 64 CPUs and 256 GiB. The pod adds a quarter of the memory.
        objects = [node("empty"), node("lopsided"), sized("hog", 48, 0, nodeName="lopsided"), sized("p", 0, 64)]
        plugin = "NodeResourcesBalancedAllocation"
        self.assertEqual(self.scores(plugin, objects), {"empty": 87, "lopsided": 75})
        self.assertEqual(self.scores(plugin, objects, *NEWER), {"empty": 68, "lopsided": 81})

    def test_the_vectorised_score_picks_the_node_that_explain_does(self):
        rng = random.Random(1)
        nodes = [node(f"n{i}") for i in range(40)]
        load = [sized(f"l{i}", rng.randrange(50), rng.randrange(200), nodeName=f"n{i}") for i in range(40)]
        only_balance = {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesBalancedAllocation"}]}
        settings = {"profiles": [{"plugins": {"score": only_balance}}]}
        for cpu, gib in [(12, 1), (1, 50), (7, 20)]:
            objects = [*nodes, *load, sized("p", cpu, gib)]
            explained = self.result("explain", objects, *NEWER, **settings)["pods"][0]["node"]
            self.assertEqual(self.placed(objects, *NEWER, **settings), {"p": explained})

    def test_image_volumes_count_for_locality(self):
        holder = node("holder")
        holder["status"]["images"] = [{"names": ["model:1"], "sizeBytes": 2000 << 20}]
        objects = [holder, node("other"), pod("p", volumes=[{"name": "model", "image": {"reference": "model:1"}}])]
        self.assertEqual(self.scores("ImageLocality", objects), {"holder": 0, "other": 0})
        self.assertEqual(self.scores("ImageLocality", objects, *NEWER), {"holder": 100, "other": 0})
        self.assertEqual(self.scores("ImageLocality", objects, *NEWEST), {"holder": 49, "other": 0})

    def test_a_pod_goes_only_where_its_features_are_declared(self):
        able = node("able", "1")
        able["status"]["declaredFeatures"] = ["RestartAllContainersOnContainerExits"]
        restarting = pod("p", 500)
        restarting["spec"]["containers"][0]["restartPolicyRules"] = [{"action": "RestartAllContainers"}]
        objects = [able, node("roomy"), restarting]
        self.assertEqual(self.placed(objects, *NEWER), {"p": "able"})
        self.assertEqual(self.log, "")
        self.assertEqual(self.placed(objects, "--feature-gates", "NodeDeclaredFeatures=true"), {"p": "able"})
        self.assertEqual(self.placed(objects, *NEWER, "--feature-gates=NodeDeclaredFeatures=false"), {"p": "roomy"})
        refused = self.result("simulate", [able, pod("p", hostNetwork=True, hostUsers=False)], *NEWER)["unschedulable"]
        self.assertIn("1 node(s) didn't match Pod's required features", refused[0]["message"])

    def test_a_driver_can_keep_pods_from_nodes_that_lack_it(self):
        def stored(kind: str, name: str, **fields) -> dict:
            return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}, **fields}

        driver = {"name": hard_workloads.DRIVER, "nodeID": "with"}
        objects = [node("with", "1"), node("without"), stored("CSINode", "with", spec={"drivers": [driver]}),
                   stored("CSINode", "without", spec={"drivers": []}), hard_workloads.storage_class(),
                   *hard_workloads.with_claim(pod("p", 500))]
        for prevents, expected in ((False, "without"), (True, "with")):
            setting = stored("CSIDriver", hard_workloads.DRIVER, spec={"preventPodSchedulingIfMissing": prevents})
            self.assertEqual(self.placed([*objects, setting], *NEWER), {"p": expected})

    def test_a_pod_holds_its_room_until_its_pod_level_resize_is_done(self):
        def objects(wanted: str, held: str, **status) -> list[dict]:
            resized = pod("resized", nodeName="n", resources={"requests": {"cpu": wanted}})
            resized["status"] = {"resources": {"requests": {"cpu": held}}, "allocatedResources": {"cpu": held}, **status}
            return [node("n", "5"), resized, pod("p", 2000)]

        infeasible = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}
        self.assertEqual(self.placed(objects("1", "4"), *NEWER), {})
        self.assertEqual(self.placed(objects("4", "1"), *NEWER), {})
        self.assertEqual(self.placed(objects("40", "1", **infeasible), *NEWER), {"p": "n"})

    def test_a_resized_pod_takes_the_largest_of_its_totals(self):
        def cpu(amount: int) -> dict:
            return {"cpu": str(amount)}

        def taken(release: tuple, sizes: list[tuple], first_is_init=False, **status) -> int:
            """Each size is a container's CPUs in its spec, as allocated and as it runs. None is no status."""
            containers = [{"name": f"c{i}", "image": "app", "resources": {"requests": cpu(size[0])}}
                          for i, size in enumerate(sizes)]
            statuses = [{"name": f"c{i}"} | ({"allocatedResources": cpu(allocated)} if allocated else {})
                        | ({"resources": {"requests": cpu(actual)}} if actual else {})
                        for i, (_, allocated, actual) in enumerate(sizes)]
            inits = int(first_is_init)
            resized = pod("resized", nodeName="n", initContainers=containers[:inits], containers=containers[inits:])
            resized["status"] = {"initContainerStatuses": statuses[:inits], "containerStatuses": statuses[inits:], **status}
            return 12 - len(self.placed([node("n", "12"), resized, *(pod(f"p{i}", 1000) for i in range(12))], *release))

        infeasible = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}
        totals = {"allocatedResources": cpu(5), "resources": {"requests": cpu(3)}}
        for sizes, more, before, since in [([(3, 1, 1), (1, 3, 3)], {}, 6, 4), ([(1, 4, 2), (1, 1, 2)], {}, 6, 5),
                                           ([(1, 3, None), (2, None, None)], {}, 3, 5),
                                           ([(9, 2, 2), (3, None, None)], infeasible, 5, 2),
                                           ([(1, 6, 6), (2, 2, 2)], {"first_is_init": True}, 2, 6),
                                           ([(1, 4, 4), (1, 4, 4)], totals, 8, 5)]:
            with self.subTest(sizes=sizes):
                self.assertEqual([taken(release, sizes, **more) for release in (NEWER, NEWEST)], [before, since])

    def test_a_configuration_may_have_the_newer_extension_points(self):
        points: dict = {"placementGenerate": {}, "placementScore": {}, "podGroupPostFilter": {}}
        self.assertEqual(self.placed([node("a"), pod("p")], profiles=[{"plugins": points}]), {"p": "a"})
        self.assertEqual(self.log, "")
        points["placementScore"] = {"enabled": [{"name": "NodeResourcesFit"}]}
        self.assertEqual(self.placed([node("a"), pod("p")], profiles=[{"plugins": points}]), {"p": "a"})
        self.assertIn("placementScore.enabled: these plugins are ignored", self.log)

    def test_tolerations_compare_numbers(self):
        nodes = [{**node(value), "spec": {"taints": [{"key": "sla", "value": value, "effect": "NoSchedule"}]}}
                 for value in ("800", "900", "950", "0999", "high")]
        for operator, expected in [("Gt", {"950"}), ("Lt", {"800"})]:
            comparing = pod("p", tolerations=[{"key": "sla", "operator": operator, "value": "900"}])
            self.assertEqual(set(self.scores("TaintToleration", [*nodes, comparing])), expected)
            self.assertEqual(set(self.placed([*nodes, comparing]).values()), expected)

    def test_one_odd_pod_does_not_make_a_dump_unreadable(self):
        odd = {"tolerations": [{"key": "a", "operator": "Matches"}]}
        bound, waiting = pod("odd", app="x", nodeName="a", affinity=one_per_host("web"), **odd), pod("waiting", **odd)
        waiting["metadata"]["uid"] = "from-a-cluster"
        result = self.result("explain", [node("a"), node("b"), bound, pod("p"), waiting])["pods"]
        self.assertRegex(self.log, r"Pod default/odd: spec.tolerations\[0\].operator: .* the rest of the pod counts")
        self.assertEqual([each["node"] for each in result[0]["feasible"]], ["b"])
        self.assertIn("cannot read this pod", result[1]["message"])

    def test_a_release_that_is_not_followed_is_warned_of(self):
        self.placed([node("a")], "--kubernetes-version", "v1.99.1-vendor.2", "--feature-gates=Unheard=true")
        self.assertIn("Kubernetes 1.99 is newer than this Berth knows", self.log)
        self.assertIn("no effect in Berth for Unheard", self.log)
        self.assertEqual(berth("simulate", "-f", self.write([node("a")]), "--kubernetes-version", "2").returncode, 2)
        newer = node("a")
        newer["status"]["nodeInfo"] = {"kubeletVersion": "v1.36.2"}
        self.placed([newer])
        self.assertIn("give --kubernetes-version 1.36", self.log)
        self.placed([newer], *NEWER)
        self.assertEqual(self.log, "")


if __name__ == "__main__":
    main(needs_cluster=False)
