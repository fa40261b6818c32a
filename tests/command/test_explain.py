"""`explain` names what to change."""

from gangs import COSCHEDULING, KUBERNETES, VOLCANO, group, members
from harness import HOST, ZONE, FileTest, berth, config, controller, main, node, pod
from workloads import one_per_host, spread

DEDICATED = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}


def tainted(made: dict) -> dict:
    return {**made, "spec": {"taints": [DEDICATED]}}


def within(namespace: str, made: dict) -> dict:
    return {**made, "metadata": {**made["metadata"], "namespace": namespace}}


class ExplainTest(FileTest):
    def explain(self, objects: list[dict], *flags) -> dict:
        return self.result("explain", objects, *flags)["pods"][0]

    def misses(self, objects: list[dict]) -> dict[str, list[str]]:
        return {each["node"]: each["shortfalls"] for each in self.explain(objects)["nearestMisses"]}

    def text(self, objects: list[dict], *flags) -> str:
        run = berth("explain", "-f", self.write(objects), *flags)
        self.assertEqual(run.returncode, 0, run.stderr)
        return run.stdout

    def test_json_lists_the_leading_nodes_and_the_one_that_is_asked_about(self):
        objects = [*(node(f"n{i}", str(100 - i)) for i in range(40)), *(node(f"tiny{i}", "1") for i in range(40)),
                   pod("p", 9000)]
        found = self.explain(objects, "--node", "n39")
        self.assertEqual((len(found["feasible"]), found["feasible"][-1]["node"], len(found["rejected"])), (33, "n39", 32))
        self.assertEqual(found["nodeCounts"], {"feasible": 40, "rejected": 40, "outranked": 0})
        whole = self.explain(objects, "--all-nodes")
        self.assertEqual((len(whole["feasible"]), len(whole["rejected"])), (40, 40))

    def test_a_pod_group_stands_for_its_members(self):
        for api in (COSCHEDULING, VOLCANO, KUBERNETES):
            objects = [node("a"), pod("other"), group("train", 3, api), *members("train", 2, api, gpus=0)]
            found = self.result("explain", objects, "podgroup/train")["pods"]
            self.assertEqual([(each["pod"], each["node"]) for each in found],
                             [("default/train-0", None), ("default/train-1", None)])

    def test_every_filter_runs_and_the_fewest_failures_come_first(self):
        nodes = [tainted(node("a-worst", "1", pool="web")), tainted(node("b-two", pool="web")),
                 tainted(node("y-one", pool="db")), tainted(node("z-one", pool="db")), node("short", "1900m", pool="db")]
        waiting = pod("one", 2000, nodeSelector={"pool": "db"})
        found = self.explain([*nodes, waiting])
        self.assertEqual([(each["node"], len(each["shortfalls"])) for each in found["nearestMisses"]],
                         [("short", 1), ("y-one", 1), ("z-one", 1), ("b-two", 2), ("a-worst", 3)])
        self.assertEqual(found["nearestMisses"][3]["shortfalls"],
                         ["has the taint dedicated=db:NoSchedule", "has pool=web, but the pod needs pool=db"])
        self.assertEqual(found["advice"],
                         ["tolerate dedicated=db:NoSchedule to gain 2 nodes", "request less cpu to gain 1 node"])
        # The advice holds.
        waiting["spec"]["tolerations"] = [DEDICATED]
        self.assertEqual(len(self.explain([*nodes, waiting])["feasible"]), 2)

    def test_a_value_that_no_node_has_is_named_with_those_that_exist(self):
        nodes = [node("a", pool="web"), node("b", pool="db")]
        self.assertIn("no node has pool=wbe; values: db, web", self.text([*nodes, pod("p", nodeSelector={"pool": "wbe"})]))
        self.assertIn("none has that label", self.text([*nodes, pod("p", nodeSelector={"poll": "web"})]))

    def test_the_conflicting_pod_is_named(self):
        listening = {"ports": [{"containerPort": 80, "hostPort": 80}]}
        holder, waiting = pod("proxy", app="proxy", nodeName="c"), pod("p", affinity=one_per_host("db"))
        for each in (holder, waiting):
            each["spec"]["containers"][0].update(listening)
        others = [pod("db-0", app="db", nodeName="a"), pod("loner", app="x", nodeName="b", affinity=one_per_host("web"))]
        self.assertEqual(self.misses([node("a"), node("b"), node("c"), *others, holder, waiting]), {
            "a": [f"the pod's anti-affinity shuns default/db-0 in {HOST}=a"],
            "b": [f"default/loner in {HOST}=b has anti-affinity to the pod"],
            "c": ["host port 80/TCP is taken by default/proxy"]})
        together = {"podAffinity": one_per_host("cache")["podAntiAffinity"]}
        self.assertIn("no placed pod matches the pod's affinity: app=cache in namespace default",
                      self.explain([node("a"), pod("p", affinity=together)])["advice"])

    def test_the_skew_is_given_by_domain(self):
        found = self.explain([node("a-1"), node("b-1", "50m", zone="b"), pod("w-1", nodeName="a-1"),
                              pod("w-2", nodeName="a-1"), pod("p", topologySpreadConstraints=[spread("web")])])
        self.assertIn(f"pods with app=web by {ZONE} (maxSkew 1): b has 0, a has 2", found["advice"])
        self.assertIn(f"raise maxSkew for {ZONE} to 3 to gain 1 node", found["advice"])

    def test_the_volumes_zone_is_named(self):
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}
        claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {"volumeName": "disk"},
                 "metadata": {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
                 "status": {"phase": "Bound"}}
        user = pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
        for labels, spec in [({}, {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}), ({ZONE: "b"}, {})]:
            volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk", "labels": labels},
                      "spec": spec}
            self.assertEqual(self.misses([node("a"), volume, claim, user]),
                             {"a": [f"has {ZONE}=a, but volume disk of claim default/data needs {ZONE}=b"]})
        # A refusal in PreFilter does not hide the other filters.
        self.assertEqual(self.misses([tainted(node("a")), user])["a"],
                         ['persistentvolumeclaim "data" not found', "has the taint dedicated=db:NoSchedule"])

    def test_room_that_is_kept_for_a_nominee_is_named(self):
        nominee = {**pod("first", 1000), "status": {"nominatedNodeName": "a"}}
        found = self.explain([node("a", "1"), nominee, pod("p", 1000)], "p")
        self.assertIn("once default/first, nominated here, arrives", found["nearestMisses"][0]["shortfalls"][0])

    def test_the_profile_and_the_configuration_are_named(self):
        objects = [node("a"), pod("p", schedulerName="brth")]
        text = self.text(objects)
        self.assertIn('no profile has the pod\'s schedulerName "brth" (profiles: default-scheduler)', text)
        self.assertIn("with the default configuration", text)
        text = self.text(objects, "--config", self.write(config(profiles=[{"schedulerName": "brth"}]), "own.json"))
        self.assertNotIn("no profile", text)
        self.assertIn("own.json", text)

    def test_workloads_namespaces_and_nodes_can_be_named(self):
        objects = [node("a", "1"), tainted(node("b")), within("jobs", pod("one")),
                   within("shop", controller("Deployment", pod("x", 2000), replicas=30)),
                   within("shop", controller("StatefulSet", pod("x", app="db"), replicas=3))]
        for flags in (["deployment/web", "-n", "shop"], ["shop/deploy/web"]):
            text = self.text(objects, *flags)
            self.assertEqual(text.count("fits nowhere"), 1)
            self.assertIn("(like 29 other replicas) fits nowhere", text)
        self.assertIn("shop/db-0 (like 2 other replicas, each judged alone) would go", self.text(objects, "-n", "shop"))
        pods = self.result("explain", objects, "deployment/web", "-n", "shop")["pods"]
        self.assertEqual(len({each["pod"] for each in pods}), 30)
        self.assertEqual(self.explain(objects, "jobs/one", "--node", "b")["askedNode"],
                         {"node": "b", "shortfalls": ["has the taint dedicated=db:NoSchedule"]})
        self.assertIn("a passes every filter", self.text(objects, "one", "-n", "jobs", "--node", "a"))
        for flags, message in [(["deployment/wbe", "-n", "shop"], "no pod of Deployment shop/wbe"),
                               (["--node", "c"], "no node c"), (["-n", "shpo"], "no namespace shpo")]:
            run = berth("explain", "-f", self.write(objects), *flags)
            self.assertEqual(run.returncode, 2)
            self.assertIn(message, run.stderr)


if __name__ == "__main__":
    main(needs_cluster=False)
