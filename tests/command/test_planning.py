"""The planning questions of `simulate` and `capacity`, and the controllers and admission behind their answers."""

import copy
import json

import workloads
from harness import COST, berth, controller, main, node, pod, policy, unit
from manifests import HIGH, PlanningTest, budget, changed, deployment, namespaced, owned_by, resized, running
from workloads import HOST, ZONE


class ControllerTest(PlanningTest):
    def test_pods_of_a_missing_node_are_recreated_lost_or_assumed(self):
        stranger = {"apiVersion": "argoproj.io/v1", "kind": "Workflow", "metadata": {"name": "etl"}}
        absent = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "api-1"}}
        result = self.simulate([node("a", "2"), *running(deployment(replicas=3), "a", "gone", "gone"),
                                pod("bare", app="bare", nodeName="gone"),
                                owned_by(stranger, pod("step", 5000, "etl", nodeName="gone")),
                                owned_by(absent, pod("api", 5000, "api", nodeName="gone"))])
        self.assertEqual(self.counts(result), (2, 1))
        self.assertEqual([each["pod"] for each in result["lost"]], ["default/bare", "default/step", "default/api"])
        self.assertEqual(len(result["unschedulable"]), 3)
        assumed = {each["object"]: each["reason"] for each in result["unmodelled"]}
        self.assertIn("a kind that Berth does not model", assumed["Pod/default/step"])
        self.assertIn("ReplicaSet/default/api-1, is not in the input", assumed["Pod/default/api"])

    def test_a_victim_is_recreated(self):
        result = self.simulate([node("a", "2"), HIGH, *running(deployment(replicas=2), "a", "a"),
                                pod("urgent", 1000, "urgent", priorityClassName="high")])
        self.assertEqual((len(result["preempted"]), self.counts(result), result["lost"]), (1, (1, 1), []))

    def test_surplus_pods_go_by_deletion_cost_and_then_from_crowded_nodes(self):
        def survivors(cheap: str | None) -> set:
            objects = [node("a"), node("b"), *running(deployment(replicas=3), "a", "a", "b")]
            for each in objects:
                if each["metadata"]["name"] == cheap:
                    each["metadata"]["annotations"] = {COST: "-5"}
            result = self.simulate(objects, "--pool-label", HOST, apply=[deployment(replicas=2)])
            return {pool["name"] for pool in result["pools"] if pool["nodesInUse"]}

        self.assertEqual(survivors(None), {"a", "b"})
        self.assertEqual(survivors("web-abc-2"), {"a"})

    def test_the_later_copy_wins_with_a_notice(self):
        dump = running(deployment(replicas=1), "a")
        edited = dump[0] | {"spec": dump[0]["spec"] | {"replicas": 50}}
        result = self.simulate([node("a", "4"), *dump, *dump, edited])
        self.assertEqual(self.counts(result), (4, 46))
        self.assertEqual(len(result["notices"]), 1)
        self.assertIn("Deployment web replaces the copy at", self.log)

    def test_a_deployment_rolls_out_within_its_limits(self):
        for strategy, cpu, expected, updated in [
                ({"maxSurge": 1, "maxUnavailable": 0}, "100", (4, 1), 0),
                ({"maxSurge": "50%", "maxUnavailable": "25%"}, "100", (3, 3), 0),
                ({"maxSurge": 1, "maxUnavailable": 0}, "999m", (4, 1), 0),
                ({"maxSurge": 0, "maxUnavailable": 1}, "999m", (4, 0), None),
                ({"maxSurge": 0, "maxUnavailable": 4}, "2", (2, 2), 2)]:
            web = deployment(strategy=strategy)
            dump = running(web, *"aaaa")
            edits = {"applied": (dump, [resized(web, cpu)]), "edited": ([resized(dump[0], cpu), *dump[1:]], None),
                     "without its ReplicaSet": ([resized(dump[0], cpu), *dump[2:]], None)}
            for how, (objects, apply) in edits.items():
                with self.subTest(strategy=strategy, cpu=cpu, how=how):
                    result = self.simulate([node("a", "4"), *objects], apply=apply)
                    self.assertEqual(self.counts(result), expected)
                    self.assertEqual([each["updated"] for each in result["stuck"]], [] if updated is None else [updated])

    def test_recreate_removes_the_old_pods_first(self):
        web = deployment()
        web["spec"]["strategy"] = {"type": "Recreate"}
        result = self.simulate([node("a", "4"), *running(web, *"aaaa")], apply=[resized(web, "9")])
        self.assertEqual(self.counts(result), (0, 4))

    def test_the_servers_defaults_start_no_rollout(self):
        stored = deployment()
        spec = stored["spec"]["template"]["spec"]
        spec |= {"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "securityContext": {}}
        spec["containers"][0] |= {"imagePullPolicy": "IfNotPresent", "terminationMessagePolicy": "File"}
        result = self.simulate([node("a", "4"), *running(resized(stored, "1"), *"aaaa"), deployment()])
        self.assertEqual(self.counts(result, "web", "bound", "pending", "deleted"), (4, 0, 0))

    def test_stateful_sets_and_daemon_sets_roll_out_by_their_rules(self):
        nodes = [node(name, "2") for name in "abc"]
        for kind, strategy, cpu, expected, stuck in [
                ("StatefulSet", {}, "9", (2, 1, 1), 1), ("StatefulSet", {}, "2", (3, 0, 3), 0),
                ("StatefulSet", {"rollingUpdate": {"partition": 2}}, "2", (3, 0, 1), 0),
                ("StatefulSet", {"type": "OnDelete"}, "9", (3, 0, 0), 0),
                ("DaemonSet", {}, "9", (2, 1, 1), 1), ("DaemonSet", {}, "2", (3, 0, 3), 0),
                ("DaemonSet", {"rollingUpdate": {"maxUnavailable": 2}}, "9", (1, 2, 2), 1),
                ("DaemonSet", {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, "2", (3, 1, 0), 1),
                ("DaemonSet", {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, "900m", (3, 0, 3), 0)]:
            web = controller(kind, pod("web", 1000), replicas=3, updateStrategy=strategy)
            dump = running(web, *"abc")
            for objects, apply in [(dump, [resized(web, cpu)]), ([resized(dump[0], cpu), *dump[1:]], None)]:
                with self.subTest(kind=kind, strategy=strategy, cpu=cpu, applied=bool(apply)):
                    result = self.simulate([*nodes, *objects], apply=apply)
                    self.assertEqual(self.counts(result, "web", "bound", "pending", "deleted"), expected)
                    self.assertEqual(len(result["stuck"]), stuck)

    def test_apply_removes_only_what_the_last_applied_configuration_had(self):
        pinned = deployment(nodeSelector={"pool": "none"})
        for last_applied, expected in ((pinned, (4, 0)), (deployment(), (0, 4))):
            stored = copy.deepcopy(pinned)
            stored["metadata"] |= {"uid": "1", "annotations": {
                "kubectl.kubernetes.io/last-applied-configuration": json.dumps(last_applied)}}
            self.assertEqual(self.counts(self.simulate([node("a"), stored], apply=[deployment()])), expected)

    def test_an_injected_sidecar_is_counted_and_reported(self):
        dump = running(deployment(replicas=1), "a")
        dump[-1]["spec"]["containers"] *= 2
        result = self.simulate([node("a", "4"), *dump], apply=[deployment(replicas=4)])
        self.assertEqual(self.counts(result), (2, 2))
        self.assertIn("webhook", result["unmodelled"][0]["reason"])

    def test_pods_that_are_preempted_for_ever_end_the_simulation(self):
        result = self.simulate([node("a", "1"), HIGH, deployment(replicas=1, nodeName="a"),
                                pod("urgent", 1000, "urgent", priorityClassName="high")])
        self.assertIn("as fast as they are created", result["notCreated"][0]["reason"])


class AdmissionTest(PlanningTest):
    def test_a_limit_range_gives_defaults_and_refuses(self):
        item = {"type": "Container", "defaultRequest": {"cpu": "1"}, "max": {"cpu": "2"}}
        limits = namespaced("LimitRange", limits=[item])
        unsized = deployment(replicas=9)
        del unsized["spec"]["template"]["spec"]["containers"][0]["resources"]
        result = self.simulate([node("a", "4"), unsized, deployment("big", 2, 3000), limits])
        self.assertEqual((self.counts(result), self.counts(result, "big", "bound", "notCreated")), ((4, 5), (0, 2)))
        self.assertIn("LimitRange rule", result["notCreated"][0]["reason"])

    def test_a_runtime_class_selects_tolerates_and_adds_overhead(self):
        runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "kata"}, "handler": "kata",
                   "overhead": {"podFixed": {"cpu": "1"}},
                   "scheduling": {"nodeSelector": {"pool": "vm"}, "tolerations": [{"key": "vm", "operator": "Exists"}]}}
        machine = node("vm", "4", pool="vm") | {"spec": {"taints": [{"key": "vm", "effect": "NoSchedule"}]}}
        objects = [node("a"), machine, deployment(runtimeClassName="kata")]
        self.assertEqual(self.placed([*objects, runtime]), {"web-0": "vm", "web-1": "vm"})
        self.assertEqual(self.simulate(objects)["unmodelled"][0]["object"], "RuntimeClass/kata")

    def test_quotas(self):
        high_only = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}
        for spec, bound, reason in [({"hard": {"pods": 3}}, 2, "limited: pods=3"),
                                    ({"hard": {"requests.cpu": "4500m"}}, 3, "used: requests.cpu=4,"),
                                    ({"hard": {"limits.memory": "1Ti"}}, 0, "must specify limits.memory"),
                                    ({"hard": {"pods": 1}, "scopeSelector": high_only}, 6, None),
                                    ({"hard": {"pods": 1}, "scopes": ["BestEffort"]}, 6, None)]:
            with self.subTest(spec):
                result = self.simulate([node("a"), deployment(replicas=6), pod("old", 1000, "old", nodeName="a"),
                                        namespaced("ResourceQuota", **spec)])
                self.assertEqual(self.counts(result, "web", "bound", "notCreated"), (bound, 6 - bound))
                self.assertIn(reason or "none", "".join(each["reason"] for each in result["notCreated"]) or "none")

    def test_a_larger_quota_lets_the_rest_be_created(self):
        objects = [node("a"), deployment(replicas=6), namespaced("ResourceQuota", hard={"pods": 2})]
        result = self.simulate(objects, apply=[namespaced("ResourceQuota", hard={"pods": 5})])
        self.assertEqual(self.counts(result, "web", "bound", "notCreated"), (5, 1))


class VolumeTest(PlanningTest):
    CLASS = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "disk"},
             "provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    CLAIM = {"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
    USER = pod("user", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])

    def database(self, replicas: int) -> dict:
        return controller("StatefulSet", pod("web"), replicas=replicas, podManagementPolicy="Parallel",
                          volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": self.CLAIM}])

    def test_a_claim_with_a_selected_node_binds(self):
        claim = namespaced("PersistentVolumeClaim", name="data", **self.CLAIM)
        claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": "b"}
        result = self.simulate([node("a"), node("b", "1", "b"), self.CLASS, claim, self.USER])
        self.assertEqual(result["placements"], [{"pod": "default/user", "node": "b"}])
        self.assertEqual([each["object"] for each in result["unmodelled"]], ["StorageClass/disk"])

    def test_a_volume_that_names_its_claim_binds(self):
        on_b = {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": ["b"]}]}]}
        volume = namespaced("PersistentVolume", name="disk", storageClassName="disk", accessModes=["ReadWriteOnce"],
                            capacity={"storage": "10Gi"}, claimRef={"namespace": "default", "name": "data"},
                            nodeAffinity={"required": on_b})
        claim = namespaced("PersistentVolumeClaim", name="data", **self.CLAIM)
        self.assertEqual(self.placed([node("a"), node("b", "1"), self.CLASS, volume, claim, self.USER]), {"user": "b"})

    def test_provisioning_spends_capacity_and_quota(self):
        driver = namespaced("CSIDriver", "storage.k8s.io/v1", "disk.example.com", storageCapacity=True)
        room = {"apiVersion": "storage.k8s.io/v1", "kind": "CSIStorageCapacity", "metadata": {"name": "room"},
                "storageClassName": "disk", "nodeTopology": {}, "capacity": "35Gi"}
        self.assertEqual(self.counts(self.simulate([node("a"), self.CLASS, driver, room, self.database(5)])), (3, 2))
        quota = namespaced("ResourceQuota", hard={"disk.storageclass.storage.k8s.io/requests.storage": "25Gi"})
        result = self.simulate([node("a"), self.CLASS, quota, self.database(5)])
        self.assertEqual(self.counts(result, "web", "bound", "notCreated"), (2, 3))

    def test_a_volume_stays_in_a_zone_that_fails(self):
        result = self.simulate([node("a"), node("b", zone="b"), self.CLASS, self.database(4)], "--fail-nodes", f"{ZONE}=b")
        self.assertEqual(self.counts(result), (2, 2))


class QuestionTest(PlanningTest):
    def zones(self) -> list:
        spread = deployment(replicas=9, topologySpreadConstraints=[workloads.spread("web")])
        return [*(node(f"{zone}{i}", "4", zone) for zone in "abc" for i in (1, 2)),
                *running(spread, *(f"{zone}{i}" for zone in "abc" for i in (1, 1, 2))),
                *running(deployment("api", 4, 500), *["b2"] * 4), controller("DaemonSet", pod("agent", 100, "agent"))]

    def test_a_dead_zone_remains_a_spread_domain(self):
        result = self.simulate(self.zones(), "--fail-nodes", f"{ZONE}=a")
        self.assertEqual(self.counts(result, "web", "bound", "pending", "displaced"), (6, 3, 3))
        self.assertEqual(self.counts(result, "agent", "bound", "displaced"), (6, 0))
        self.assertEqual((result["pools"][0]["nodes"], result["pools"][0]["nodesDown"]), (6, 2))

    def test_a_pod_that_tolerates_an_outage_for_ever_is_lost(self):
        stubborn = deployment(replicas=1, tolerations=[{"operator": "Exists"}])
        result = self.simulate([node("a"), node("b"), *running(stubborn, "a")], "--fail-nodes", "a")
        self.assertEqual(([each["pod"] for each in result["lost"]], result["placements"]), (["default/web-abc-0"], []))

    def test_a_pod_that_tolerates_a_taint_by_comparison_stays(self):
        tainted = changed(node("a"), "spec.taints", [{"key": "sla", "value": "950", "effect": "NoExecute"}])
        for operator, placements in (("Gt", 0), ("Lt", 1)):
            web = deployment(replicas=1, tolerations=[{"key": "sla", "operator": operator, "value": "900"}])
            result = self.simulate([node("a"), node("b"), *running(web, "a")], "--apply", self.write([tainted], "a.json"))
            self.assertEqual(len(result["placements"]), placements, operator)

    def test_each_scenario_is_that_failure_alone(self):
        for label in (ZONE, HOST):
            scenarios = self.simulate(self.zones(), "--fail-each", label)["scenarios"]
            self.assertEqual(len(scenarios), 3 if label == ZONE else 6)
            worst_first = sorted(scenarios, key=lambda each: (-each["pending"], -each["displaced"]))
            self.assertEqual(scenarios, worst_first)
            for each in scenarios:
                alone = self.simulate(self.zones(), "--fail-nodes", f"{label}={each['name']}")
                self.assertEqual((each["displaced"], each["pending"]),
                                 (sum(row["displaced"] for row in alone["workloads"]), len(alone["unschedulable"])))

    def test_a_waiting_pod_starts_in_each_scenario_that_helps_it_and_in_no_other(self):
        objects = [*(node(f"{zone}{i}", "4", zone, pool="od") for zone in "abc" for i in (1, 2)), pod("third"),
                   *(pod(f"on-{name}", nodeName=name) for name in ("a1", "c2")), policy(unit("od", 10, maxCount=2))]
        scenarios = self.simulate(objects, "--fail-each", HOST)["scenarios"]
        self.assertEqual({each["name"] for each in scenarios if each["pending"] == 0}, {"a1", "c2"})

    def test_a_drain_spends_budgets_and_earns_them_back(self):
        def blocked(room: str, *budgets: dict) -> list:
            result = self.simulate([node("a"), node("b", room), *running(deployment(), *"aaaa"), *budgets], "--drain", "a")
            return [(each["pod"][:-2], each["budget"]) for each in result["blocked"]]

        one = ("default/web-abc", "default/web")
        self.assertEqual(blocked("4", budget(maxUnavailable=1)), [])
        self.assertEqual(blocked("1", budget(maxUnavailable=1)), [one] * 2)
        self.assertEqual(blocked("0", budget(minAvailable="50%")), [one] * 2)
        self.assertEqual(blocked("4", budget(minAvailable=4)), [one] * 4)
        self.assertEqual(blocked("4", budget(maxUnavailable=4), budget(name="second", maxUnavailable=4)), [one] * 4)

    def test_preemption_spends_budgets(self):
        objects = [HIGH, *(node(name, "1") for name in "abc"), budget(maxUnavailable=1),
                   *running(deployment(replicas=2), "a", "b"),
                   pod("dearer", 1000, "dearer", nodeName="c", priority=5),
                   deployment("urgent", 2, priorityClassName="high")]
        self.assertEqual([each["pod"][8:11] for each in self.simulate(objects)["preempted"]], ["web", "dea"])

    def test_fail_on(self):
        waiting = pod("waiting", 9000, "waiting")
        waiting["metadata"]["uid"] = "1"
        file = self.write([node("a", "4"), node("b", "4"), waiting, budget(minAvailable=3),
                           *running(deployment(replicas=3), *"aab")])
        grown = self.write([deployment(replicas=9)], "grown.json")
        for flags, status in [(["pending"], 3), (["new-pending,preemption,blocked,lost,unmodelled"], 0),
                              (["new-pending", "--apply", grown], 3), (["new-pending", "-f", grown], 3),
                              (["blocked", "--drain", "a"], 3), (["new-pending", "--fail-each", HOST], 0),
                              (["new-pending", "--fail-each", ZONE], 3), (["everything"], 2)]:
            with self.subTest(flags):
                self.assertEqual(berth("simulate", "-f", file, "--fail-on", *flags).returncode, status)

    def test_what_matches_nothing_is_an_error_that_names_it(self):
        file = self.write(self.zones())
        for command, flag, value, message in [
                ("simulate", "--fail-nodes", f"{ZONE}=d", f"no node matches; values of {ZONE}: a, b, c"),
                ("simulate", "--drain", "pol in (x, y)", "no node matches; no node has the label pol"),
                ("simulate", "--drain", "a=b=c", "expected a label selector"),
                ("simulate", "--drain", "", "expected a label"),
                ("simulate", "--fail-each", "rack", "no node has this label"),
                ("capacity", "--fit", "deployment/wbe", "there is no deployment"),
                ("capacity", "--fit", "web", "expected KIND/NAME"),
                ("capacity", "--add-like", "z9", "there is no such node")]:
            run = berth(command, "-f", file, flag, value)
            self.assertEqual((run.returncode, run.stdout), (2, ""))
            self.assertIn(f"{flag} {value}: {message}", run.stderr)

    def test_text_is_a_summary(self):
        file = self.write([node("a", "100"), deployment(replicas=300)])
        summary = berth("simulate", "-f", file).stdout
        self.assertLess(summary.count("\n"), 20)
        self.assertRegex(summary, r"Deployment/default/web +200 +Insufficient cpu \(1 node\)")
        self.assertGreater(berth("simulate", "-f", file, "-o", "wide").stdout.count("\n"), 300)

    def test_fit(self):
        objects = [HIGH, node("a", "40"), node("b", "2500m"), pod("cheap", 1000, "cheap", nodeName="a"),
                   *running(deployment(replicas=1, priorityClassName="high"), "a")]
        answer = self.result("capacity", objects, "--fit", "deployment/web")
        self.assertEqual((answer["fits"], answer["limit"]), (40, "0/2 nodes are available: 2 Insufficient cpu."))
        answer = self.result("capacity", [*objects, namespaced("ResourceQuota", hard={"pods": 9})], "--fit", "deploy/web")
        self.assertEqual(answer["fits"], 7)
        self.assertIn("exceeded quota: rule", answer["limit"])

    def test_add_like_counts_daemons_and_says_what_it_cannot_help(self):
        objects = [node("a", "4"), controller("DaemonSet", pod("agent", 1000, "agent")), deployment(replicas=19),
                   pod("huge", 9000, "huge")]
        answer = self.result("capacity", objects, "--add-like", "a")
        self.assertEqual((answer["nodesToAdd"], [each["pod"] for each in answer["stillPending"]]), (6, ["default/huge"]))
        self.assertEqual(self.result("capacity", objects[:2], "--add-like", "a")["nodesToAdd"], 0)

    def test_removable_nodes_can_go_together(self):
        objects = [*(node(name, "4") for name in "abcde"), *running(deployment(replicas=6), *"aabbcd"),
                   pod("bare", 100, "bare", nodeName="e"), controller("DaemonSet", pod("agent", 100, "agent"))]
        answer = self.result("capacity", objects, "--removable")
        self.assertEqual(len(answer["removable"]), 3)
        self.assertIn({"node": "e", "reason": "pod default/bare has no controller"}, answer["kept"])
        drained = self.simulate(objects, "--drain", f"{HOST} in ({','.join(answer['removable'])})")
        self.assertEqual((drained["unschedulable"], drained["lost"]), ([], []))


if __name__ == "__main__":
    main(needs_cluster=False)
