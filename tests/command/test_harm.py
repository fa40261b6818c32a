"""What a failure, a drain or a removal does to workloads is in the result, and fails the gate that is meant for it."""

import json

from gangs import GPU, gpu_node, gpu_pod
from harness import berth, controller, main, node, pod, policy, unit
from manifests import VerdictTest, budget, changed, deployment, namespaced, owned_by, running
from workloads import HOST, ZONE, spread

TWO_ZONES = [node("a", "16"), node("b", "8", "b")]
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def job(**spec) -> dict:
    return namespaced("Job", "batch/v1", "train", template={"spec": pod("train")["spec"]}, **spec)


def annotated(made: dict, annotations: dict) -> dict:
    return changed(made, "metadata.annotations", annotations)


class OutageTest(VerdictTest):
    def test_losing_every_replica_is_an_outage_and_is_lost_if_none_comes_back(self):
        database = controller("StatefulSet", pod("db", 1000, "db"), replicas=2)
        pinned = changed(database, "spec.template.spec.nodeSelector", {ZONE: "a"})
        custom = namespaced("Cluster", "postgresql.cnpg.io/v1", "db")
        for objects, outages, met in [
                (running(database, "a", "b"), [], set()),
                (running(database, "a", "a"), [True], {"outage"}),
                (running(pinned, "a", "a"), [False], {"outage", "lost", "pending", "new-pending"}),
                ([owned_by(custom, pod("db-1", nodeName="a"))], [True], {"outage", "unmodelled"})]:
            with self.subTest(met):
                result = self.simulate([*TWO_ZONES, *objects], "--fail-nodes", "a")
                self.assertEqual([each["recovers"] for each in result["outages"]], outages)
                self.assertEqual(self.conditions_met([*TWO_ZONES, *objects], "--fail-nodes", "a"), met)
                self.assertEqual(self.conditions_met([*TWO_ZONES, *objects], "--fail-each", ZONE), met)

    def test_the_worst_scenario_names_the_workloads_that_it_harms(self):
        objects = [*TWO_ZONES, node("c", "8", "c"), *running(deployment("db", 1, nodeSelector={ZONE: "c"}), "c"),
                   *running(deployment(replicas=20), *["a"] * 16, *["b"] * 4)]
        scenarios = self.simulate(objects, "--fail-each", ZONE)["scenarios"]
        self.assertEqual([(each["name"], each["outages"]) for each in scenarios], [("c", 1), ("a", 0), ("b", 0)])
        self.assertEqual(scenarios[1]["harmed"], [{"workload": "Deployment/default/web", "outage": None, "displaced": 16,
                                                   "pending": 5, "lost": 0, "cause": "Insufficient cpu"}])
        text = self.run_on(objects, "--fail-each", ZONE).stdout
        self.assertRegex(text, r"HARMED IF c FAILS.*\nDeployment/default/db +lasting")
        self.assertIn("Workloads are harmed in 2 of 3 scenarios", text)

    def test_a_rollout_is_an_outage_only_if_it_leaves_no_replica(self):
        for strategy, replicas, met in [("RollingUpdate", 2, set()), ("Recreate", 2, {"outage"}), ("Recreate", 0, set())]:
            web = changed(deployment(replicas=2), "spec.strategy", {"type": strategy})
            edit = changed(changed(web, "spec.replicas", replicas), "spec.template.spec.containers.0.image", "new")
            self.assertEqual(self.conditions_met([node("a"), *running(web, "a", "a")], apply=[edit]), met)

    def test_a_job_fails_past_its_retries_and_may_wait_for_a_dead_pod(self):
        def on_disruption(action: str) -> dict:
            return {"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]}

        failed = {"outage", "lost"}
        for spec, on_failure, on_drain in [
                ({}, set(), set()), ({"backoffLimit": 0}, failed, failed), ({"backoffLimit": 1}, set(), set()),
                ({"backoffLimit": 1, "parallelism": 8}, failed, failed), ({"backoffLimitPerIndex": 0}, failed, failed),
                ({"podReplacementPolicy": "Failed"}, {"lost"}, set()),
                ({"backoffLimit": 0, "podFailurePolicy": on_disruption("Ignore")}, {"lost"}, set()),
                ({"podFailurePolicy": on_disruption("FailJob")}, failed, failed)]:
            with self.subTest(spec):
                self.assertEqual(self.conditions_met([*TWO_ZONES, job(**spec)], "--fail-each", ZONE), on_failure)
                self.assertEqual(self.conditions_met([*TWO_ZONES, job(**spec)], "--drain", "a"), on_drain)

    def test_a_job_that_is_managed_elsewhere_gets_no_pods(self):
        result = self.simulate([node("a"), job(managedBy="example.com/remote")])
        self.assertEqual((result["placements"], result["unmodelled"][0]["object"]), ([], "Job/default/train"))
        self.assertEqual(len(self.placed([node("a"), job(managedBy="kubernetes.io/job-controller")])), 1)

    def test_pods_stay_where_most_of_a_small_zone_or_every_node_is_down(self):
        for size, down, other_zones, stay in [(5, 3, 1, True), (5, 2, 1, False), (6, 3, 1, False), (5, 5, 1, False),
                                              (5, 5, 0, True), (50, 28, 0, True), (51, 29, 0, False)]:
            with self.subTest(size=size, down=down, other_zones=other_zones):
                nodes = [node(f"n{i}", fate="down" if i < down else "up") for i in range(size)]
                objects = [*nodes, *[node("b", zone="b")] * other_zones, *running(deployment(replicas=1), "n0")]
                result = self.simulate(objects, "--fail-nodes", "fate=down")
                self.assertEqual((len(result["lost"]), len(result["unschedulable"]), len(result["placements"])),
                                 (1, 1, 0) if stay else (0, 0, 1))

    def test_the_cause_is_the_cap_or_constraint_that_keeps_pods_off_nodes_with_room(self):
        full = [node(f"full-{i}", "100m", "b", pool="od") for i in range(3)]
        capped = [policy(unit("od", 1, maxCount=1), unit("spot", 0)), *running(deployment(replicas=2), "a", "b")]
        skewed = running(deployment(replicas=3, topologySpreadConstraints=[spread("web")]), "a", "b", "a")
        for objects, cause in [(capped, "at its cap"), (skewed, "topology spread")]:
            nodes = [node("a", pool="spot"), node("b", zone="b", pool="od"), *full]
            scenarios = self.simulate([*nodes, *objects], "--fail-each", ZONE)["scenarios"]
            self.assertIn(cause, next(each["cause"] for each in scenarios if each["name"] == "a"))


class AdmissionTest(VerdictTest):
    def test_the_toleration_of_an_extended_resource_is_added_where_the_cluster_adds_it(self):
        taint = {"key": GPU, "effect": "NoSchedule"}

        def nodes(**labels) -> list:
            return [gpu_node(name, **labels) | {"spec": {"taints": [taint]}} for name in "ab"]

        plain = running(controller("Deployment", gpu_pod("web", "web", 1)), "a")
        added = [*plain[:-1], changed(plain[-1], "spec.tolerations", [taint | {"operator": "Exists"}])]
        for objects, pending in [([*nodes(), *plain], 1), ([*nodes(), *added], 0),
                                 ([*nodes(**{"cloud.google.com/gke-nodepool": "gpu"}), *plain], 0)]:
            self.assertEqual(self.counts(self.simulate(objects, "--fail-nodes", "a"), "web", "pending"), (pending,))

    def test_a_stateful_set_has_max_unavailable_where_the_release_does(self):
        web = controller("StatefulSet", pod("web"), replicas=4, podManagementPolicy="Parallel",
                         updateStrategy={"rollingUpdate": {"maxUnavailable": "60%"}})
        edit = changed(web, "spec.template.spec.nodeSelector", {"pool": "none"})
        for release, expected in (("1.34", (3, 1)), ("1.37", (1, 3))):
            result = self.simulate([node("a"), *running(web, *"aaaa")], "--kubernetes-version", release, apply=[edit])
            self.assertEqual(self.counts(result), expected)

    def test_the_charts_guarantee_is_on_unless_a_configuration_is_given(self):
        apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}}]}}
        objects = [node("a"), node("b"), pod("on-a", nodeName="a"), pod("on-b", nodeName="b"),
                   pod("dns", app="dns", priorityClassName="system-cluster-critical", affinity=apart)]
        self.assertEqual(list(self.placed(objects)), ["dns"])
        self.assertEqual(len(self.result("explain", objects)["pods"][0]["preemption"]["victims"]), 2)
        self.assertEqual(self.placed(objects, profiles=[{}]), {})


class DrainTest(VerdictTest):
    FULL = [node("a", "4"), node("b", "4"), *running(deployment(replicas=8), *"aaaabbbb")]

    def test_with_a_surge_a_full_cluster_is_replaced_without_harm(self):
        objects, flags = [*self.FULL, budget(maxUnavailable=1)], ["--drain", HOST, "--max-surge", 1]
        result = self.simulate(objects, *flags, "--pool-label", HOST)
        self.assertEqual({each["name"] for each in result["pools"]}, {"a-new", "b-new"})
        self.assertEqual(self.counts(result, "web", "bound", "displaced"), (8, 8))
        self.assertEqual(self.conditions_met(objects, *flags), set())

    def test_without_one_its_pods_wait_or_its_budget_stops_the_drain(self):
        flags = ["--drain", HOST, "--max-unavailable", 1]
        result = self.simulate(self.FULL, *flags)
        self.assertEqual((self.counts(result), [each["node"] for each in result["delayed"]]), ((8, 0), [*"aaaabbbb"]))
        self.assertEqual(self.conditions_met(self.FULL, *flags), {"pending", "new-pending"})
        stopped = self.simulate([*self.FULL, budget(maxUnavailable=1)], *flags)
        self.assertEqual((len(stopped["blocked"]), self.counts(stopped)), (3, (7, 1)))
        self.assertIn("stops here, with 1 more", stopped["notices"][0]["reason"])
        self.assertEqual(self.run_on(self.FULL, "--max-surge", 1).returncode, 2)


class CapacityTest(VerdictTest):
    def test_marks_local_data_and_splits_keep_a_node(self):
        *web, member = running(deployment(replicas=1), "a")
        scratch = changed(member, "spec.volumes", [{"name": "cache", "emptyDir": {}}])
        on_a = {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": ["a"]}]}]}
        disk = namespaced("PersistentVolume", name="disk", capacity={"storage": "1Gi"}, nodeAffinity={"required": on_a},
                          claimRef={"namespace": "default", "name": "data"})
        own = node("a", pool="od")
        for objects, reason in [
                ([own, member], None), ([own, annotated(member, {SAFE_TO_EVICT: "false"})], SAFE_TO_EVICT),
                ([own, annotated(member, {"karpenter.sh/do-not-disrupt": "true"})], "do-not-disrupt"),
                ([annotated(own, {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}), member], "scale-down"),
                ([own, scratch], "in volume cache"), ([own, annotated(scratch, {SAFE_TO_EVICT: "true"})], None),
                ([own, annotated(scratch, {SAFE_TO_EVICT + "-local-volumes": "logs,cache"})], None),
                ([own, member, disk], "PersistentVolume disk"),
                ([own, member, policy(unit("od", 2, maxCount=1), unit("spot", 1))], "would leave unit od"),
                ([own, member, job(backoffLimit=0), pod("big", 60000, "big", nodeName="b")], "may not retry")]:
            with self.subTest(reason):
                others = [node("b", pool="spot"), *running(deployment("api", 3), *"bbb")]
                kept = self.result("capacity", [*objects, *web, *others], "--removable")["kept"]
                self.assertRegex(next((each["reason"] for each in kept if each["node"] == "a"), "none"), reason or "^none")

    def test_copies_of_a_pod(self):
        for probe in (pod("probe", 1000), pod("probe", 1000, nodeName="a")):
            answer = self.result("capacity", [node("a", "4"), node("b", "2"), probe], "--fit", "pod/probe")
            self.assertEqual((answer["workload"], answer["fits"]), ("Pod/default/probe", 5))
            self.assertIn("Insufficient cpu", answer["limit"])

    def test_pools_show_their_gpus(self):
        objects = [gpu_node("a", pool="busy"), gpu_node("b", pool="idle"), node("c", pool="plain"),
                   gpu_pod("train", "train", 3, nodeName="a")]
        self.assertRegex(self.run_on(objects).stdout, rf"MEMORY +{GPU}\nbusy .* 3 of 8\nidle .* 0 of 8\nplain .* -\n")


class DumpTest(VerdictTest):
    def test_a_change_to_what_a_dump_leaves_out_rolls_out(self):
        def with_setting(value: str) -> dict:
            return changed(deployment(), "spec.template.spec.containers.0.env", [{"name": "MODE", "value": value}])

        dump = berth("dump", *self.serve([node("a"), *running(with_setting("hunter2"), *"aaaa")])).stdout
        self.assertNotIn("hunter2", dump)
        for value, deleted in (("hunter2", 0), ("other", 4)):
            result = self.simulate(json.loads(dump), apply=[with_setting(value)])
            self.assertEqual((self.counts(result, "web", "deleted"), result["unmodelled"]), ((deleted,), []))

    def test_only_annotations_that_are_read_stay_and_no_messages(self):
        read = {SAFE_TO_EVICT: "false", "karpenter.sh/do-not-disrupt": "true", "volcano.sh/task-spec": "worker"}
        made = annotated(pod("p"), read | {"nginx.ingress.kubernetes.io/auth-url": "hunter2", "example.com/x": "hunter2"})
        made["status"] = {"message": "hunter2", "conditions": [{"type": "Ready", "status": "False", "message": "hunter2"}]}
        dump = berth("dump", *self.serve([made])).stdout
        self.assertEqual(json.loads(dump)["items"][0]["metadata"]["annotations"], read)
        self.assertNotIn("hunter2", dump)


if __name__ == "__main__":
    main(needs_cluster=False)
