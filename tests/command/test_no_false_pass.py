"""When `simulate` or `capacity` says that something fits, it does, and what they cannot model is in the result."""

import json
import os
import pty
import subprocess
import time

from harness import BERTH, ROOT, berth, controller, main, node, pod
from manifests import HIGH, VerdictTest, budget, changed, deployment, namespaced, owned_by, resized, running
from workloads import HOST

DEVICES = "resource.k8s.io/v1"
CLAIM = {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "10Gi"}}}}


def within(namespace: str, made: dict) -> dict:
    return changed(made, "metadata.namespace", namespace)


def quota(hard: dict) -> dict:
    return namespaced("ResourceQuota", hard=hard)


def gpu_cluster(pods: int) -> list:
    """A node with two pools of one device each, and pods that each want two."""
    slices = [namespaced("ResourceSlice", DEVICES, pool, driver="gpu", nodeName="a", devices=[{"name": "d0"}],
                         pool={"name": pool, "generation": 1, "resourceSliceCount": 1}) for pool in ("p0", "p1")]
    request = {"name": "r", "exactly": {"deviceClassName": "gpu", "count": 2}}
    return [node("a"), namespaced("DeviceClass", DEVICES, "gpu"), *slices,
            namespaced("ResourceClaimTemplate", DEVICES, "pair", spec={"devices": {"requests": [request]}}),
            deployment(replicas=pods, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "pair"}])]


class EditTest(VerdictTest):
    def test_an_empty_value_is_a_change_where_the_server_keeps_it(self):
        web = deployment()
        for path, value, rolls in [
                ("spec.nodeSelector.infra", "", True), ("metadata.labels.tier", "", True),
                ("metadata.labels.protocol", "TCP", True), ("spec.automountServiceAccountToken", False, True),
                ("spec.securityContext.runAsUser", 0, True), ("spec.containers.0.securityContext", {}, True),
                ("spec.containers.0.imagePullPolicy", "Always", True), ("spec.hostNetwork", False, False),
                ("spec.containers.0.imagePullPolicy", "IfNotPresent", False), ("spec.priorityClassName", "", False),
                ("spec.containers.0.tty", False, False), ("spec.nodeSelector", {}, False)]:
            with self.subTest(path=path, value=value):
                edited = changed(json.loads(json.dumps(web)), "spec.template." + path, value)
                result = self.simulate([node("a"), *running(web, *"aaaa")], apply=[edited])
                self.assertEqual(self.counts(result, "web", "deleted") != (0,), rolls)
                self.assertEqual(bool(result["stuck"]), "infra" in path)

    def test_an_object_without_a_namespace_takes_that_of_the_flag_or_the_context(self):
        objects = [node("a"), within("shop", deployment())]
        bare = deployment(replicas=6) | {"metadata": {"name": "web"}}

        def bound(result: dict) -> dict:
            return {each["workload"].split("/")[1]: each["bound"] for each in result["workloads"]}

        astray = self.simulate(objects, apply=[bare])
        self.assertEqual(bound(astray), {"default": 6, "shop": 4})
        self.assertIn("namespace shop has one of this name", astray["notices"][0]["reason"])
        meant = self.simulate(objects, "-n", "shop", apply=[bare])
        self.assertEqual((bound(meant), meant["notices"]), ({"shop": 6}, []))
        live = ["simulate", *self.serve(objects, "shop"), "--apply", self.write([bare]), "-o", "json"]
        self.assertEqual(bound(json.loads(berth(*live).stdout)), {"shop": 6})
        self.assertEqual(bound(json.loads(berth(*live, "-n", "test").stdout)), {"shop": 4, "test": 6})

    def test_nothing_to_apply_or_to_judge_is_an_error(self):
        for run in (self.run_on([node("a")], apply=[]), self.run_on([], "--fail-on", "pending")):
            self.assertEqual((run.returncode, run.stdout), (2, ""))
            self.assertIn("holds no objects", run.stderr)
        self.assertIn("holds no objects", self.simulate([])["notices"][0]["reason"])

    def test_what_the_api_server_refuses_is_an_error(self):
        web = deployment()
        job = controller("Job", pod("web")) | {"apiVersion": "batch/v1"}
        database = controller("StatefulSet", pod("web"), volumeClaimTemplates=[CLAIM])
        relabelled = deployment("other") | {"metadata": web["metadata"]}
        storage = "spec.volumeClaimTemplates.0.spec.resources.requests.storage"
        limited = changed(web, "spec.template.spec.containers.0.resources.limits.cpu", "500m")
        for before, after, message in [
                (web, relabelled, "spec.selector"), (job, resized(job, "2"), "spec.template"),
                (database, changed(database, storage, "20Gi"), "spec.volumeClaimTemplates"),
                (database, changed(database, "spec.podManagementPolicy", "Parallel"), "spec.podManagementPolicy"),
                (pod("p"), pod("p", 200), "spec.containers"), (HIGH, HIGH | {"value": 1}, "value"),
                (web, limited, "a request of 1 cpu is above its limit of 500m")]:
            with self.subTest(message):
                run = self.run_on([node("a"), before], apply=[after])
                self.assertEqual(run.returncode, 2)
                self.assertRegex(run.stderr, f"apply.json:1: .*{message}.*the API server would refuse")
                self.simulate([node("a"), before], apply=[before])
        self.assertEqual(self.counts(self.simulate([node("a"), limited]), "web", "bound", "notCreated"), (0, 4))

    def test_the_servers_defaults_are_no_change_to_a_fixed_field(self):
        database = controller("StatefulSet", pod("web"), volumeClaimTemplates=[CLAIM])
        stored = changed(database, "spec.podManagementPolicy", "OrderedReady")
        claim = changed(CLAIM, "spec.volumeMode", "Filesystem") | {"apiVersion": "v1", "status": {"phase": "Pending"}}
        stored["spec"]["volumeClaimTemplates"] = [changed(claim, "spec.resources.requests.storage", "10240Mi")]
        self.simulate([node("a"), stored], apply=[database])

    def test_a_kubelet_refuses_pods_that_overbook_the_node_that_they_name(self):
        result = self.simulate([node("a", "4"), deployment(replicas=20, nodeName="a")])
        self.assertEqual(self.counts(result, "web", "bound", "notCreated"), (4, 16))
        self.assertIn("Insufficient cpu", result["notCreated"][0]["reason"])
        for pinned in (pod("p", 5000, nodeName="a"), pod("p", nodeName="a", nodeSelector={"pool": "none"})):
            self.assertEqual(self.run_on([node("a", "4")], "--fail-on", "new-pending", apply=[pinned]).returncode, 3)

    def test_refused_pods_are_compared_by_workload(self):
        objects = [node("a"), quota({"pods": 1}), within("b", quota({"pods": 1})), deployment(),
                   within("b", deployment("api", 1))]
        for replicas, status in ((3, 3), (1, 0)):
            edits = [deployment(replicas=1), within("b", deployment("api", replicas))]
            self.assertEqual(self.run_on(objects, "--fail-on", "new-pending", apply=edits).returncode, status)


class FailureTest(VerdictTest):
    TOLERANT = [node("a", "8"), node("b", "2"),
                *running(deployment(replicas=3, tolerations=[{"operator": "Exists", "effect": "NoSchedule"}]), *"aaa")]

    def test_a_pod_that_is_bound_to_a_failed_node_is_pending(self):
        result = self.simulate(self.TOLERANT, "--fail-nodes", "a")
        self.assertEqual({each["node"] for each in result["placements"]} - {"b"}, set())
        self.assertEqual(self.counts(result), (len(result["placements"]), 3 - len(result["placements"])))
        self.assertIn("node a, which is down", result["unschedulable"][0]["message"])
        for condition in ("pending", "new-pending"):
            for failure in (["--fail-nodes", "a"], ["--fail-each", HOST]):
                self.assertEqual(self.run_on(self.TOLERANT, *failure, "--fail-on", condition).returncode, 3)

    def test_no_replica_fits_on_a_failed_node(self):
        answer = self.result("capacity", self.TOLERANT, "--fail-nodes", "a", "--fit", "deploy/web")
        self.assertEqual(answer["fits"], 0)
        self.assertIn("which is down", answer["limit"])

    def test_a_pod_that_is_larger_than_its_template_is_replaced_at_its_size(self):
        for small in (deployment(replicas=2, millicores=100), controller("StatefulSet", pod("web"), replicas=2)):
            with self.subTest(small["kind"]):
                dump = running(small, "a", "b")
                dump[-1] = changed(dump[-1], "spec.containers.0.resources.requests.cpu", "3")
                revision = {"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": {"name": "abc"},
                            "data": {"spec": {"template": small["spec"]["template"]}}}
                objects = [node("a", "2"), node("b", "4"), *dump]
                result = self.simulate([*objects, revision], "--fail-nodes", "b")
                self.assertEqual(self.counts(result), (1, 1))
                self.assertIn("as much as the largest", result["unmodelled"][0]["reason"])
        self.assertIn("taken to have changed", self.simulate(objects)["unmodelled"][0]["reason"])

    def test_a_default_request_makes_no_pod_larger_than_its_template(self):
        unsized = changed(deployment(replicas=1), "spec.template.spec.containers.0.resources", {})
        dump = running(unsized, "a")
        dump[-1] = changed(dump[-1], "spec.containers.0.resources", {"requests": {"cpu": "1"}})
        limits = namespaced("LimitRange", limits=[{"type": "Container", "defaultRequest": {"cpu": "1"}}])
        result = self.simulate([node("a"), node("b", "1"), limits, *dump], "--fail-nodes", "a")
        self.assertEqual((self.counts(result), result["unmodelled"]), ((1, 0), []))


class CapacityTest(VerdictTest):
    def test_nothing_fits_while_the_rollout_is_stuck(self):
        edit = self.write([resized(deployment(), "100")], "apply.json")
        answer = self.result("capacity", [node("a"), deployment()], "--apply", edit, "--fit", "deploy/web")
        self.assertEqual((answer["fits"], len(answer["stuck"])), (0, 1))
        self.assertRegex(answer["limit"], "stuck at 0 of 4: .*Insufficient cpu")

    def test_the_limit_is_one_sentence(self):
        self.assertRegex(self.result("capacity", gpu_cluster(1), "--fit", "deploy/web")["limit"], r"^0/1 [^.]*\.$")

    def test_what_went_wrong_is_printed_with_the_answer(self):
        victim = [HIGH, pod("cheap", 4000, "cheap", nodeName="a"), deployment(replicas=1, priorityClassName="high")]
        for objects, flags, member, heading in [
                ([*running(deployment(), *"aaaa"), budget(maxUnavailable=0)], ["--drain", "a"], "blocked", "NOT EVICTED"),
                (victim, [], "preempted", "PREEMPTED"), (victim, [], "lost", "LOST"),
                ([deployment(), quota({"pods": 1})], [], "notCreated", "NOT CREATED")]:
            with self.subTest(member):
                objects, flags = [node("a", "4"), *objects], [*flags, "--add-like", "a"]
                answer = self.result("capacity", objects, *flags)
                self.assertTrue(answer[member])
                self.assertEqual(bool(answer["afterAdding"][member]), member == "notCreated")
                self.assertIn(heading, self.run_on(objects, *flags, command="capacity").stdout)

    def test_new_nodes_have_static_pods_and_unknown_daemons(self):
        objects = [node("a", "4"), owned_by(node("a"), pod("proxy", 1000, "proxy", nodeName="a")),
                   owned_by(controller("DaemonSet", pod("x", app="agent")), pod("agent", 1000, "agent", nodeName="a")),
                   deployment(replicas=5, millicores=2000)]
        answer = self.result("capacity", objects, "--add-like", "a")
        self.assertEqual((answer["nodesToAdd"], answer["stillPending"]), (4, []))
        self.assertEqual([each["object"] for each in answer["unmodelled"]], ["DaemonSet/default/agent"])

    def test_pools_count_devices(self):
        self.assertRegex(self.run_on(gpu_cluster(1)).stdout, r"MEMORY +\S*/gpu\n.* 2 of 2\n")

    def test_new_nodes_keep_a_drivers_pools_apart(self):
        answer = self.result("capacity", gpu_cluster(3), "--add-like", "a")
        self.assertEqual((answer["nodesToAdd"], answer["stillPending"]), (2, []))

    def test_a_daemon_that_is_no_longer_refused_does_not_make_up_for_a_replica_that_is(self):
        objects = [node("a"), node("b"), quota({"pods": 0}), *running(deployment(replicas=2), "a", "b"),
                   controller("DaemonSet", pod("agent", app="agent"))]
        self.assertEqual(self.result("capacity", objects, "--removable")["removable"], [])

    def test_a_master_is_not_removable(self):
        objects = [node("m", **{"node-role.kubernetes.io/master": ""}), node("a")]
        self.assertIn("\nREMOVABLE\na\n\n1 of 2", self.run_on(objects, "--removable", command="capacity").stdout)


class UnmodelledTest(VerdictTest):
    def test_skipped_workloads_and_autoscalers(self):
        clones = deployment() | {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet"}
        scaler = namespaced("HorizontalPodAutoscaler", "autoscaling/v2", minReplicas=50)
        for skipped, title in [(clones, "CloneSet.apps.kruise.io/default/web"),
                               (scaler, "HorizontalPodAutoscaler/default/rule")]:
            self.assertEqual(self.assumed([node("a")], apply=[skipped]), [title])
            self.assertEqual(self.assumed([node("a"), skipped]), [title])
        self.assertEqual(self.assumed([node("a"), changed(clones, "metadata.uid", "1")],
                                      apply=[namespaced("Ingress", "networking.k8s.io/v1", rules=[])]), [])

    def test_an_autoscalers_minimum_is_judged(self):
        def scaler(least: int) -> dict:
            return namespaced("HorizontalPodAutoscaler", "autoscaling/v2", minReplicas=least,
                              scaleTargetRef={"kind": "Deployment", "name": "web"})

        web, keda = deployment(replicas=1), namespaced("ScaledObject", "keda.sh/v1alpha1", minReplicaCount=6,
                                                       scaleTargetRef={"name": "web"})
        for objects, edit, expected in [([web, scaler(6)], None, (4, 2)), (running(web, "a"), [scaler(6)], (4, 2)),
                                        ([], [web, keda], (4, 2)), ([deployment(replicas=3)], [scaler(2)], (3, 0)),
                                        ([web, scaler(3)], [web], (3, 0)), ([web, scaler(3)], [web, scaler(2)], (2, 0))]:
            self.assertEqual(self.counts(self.simulate([node("a", "4"), *objects], apply=edit)), expected)

    def test_other_versions_of_a_kind(self):
        for kind, version in [("DeviceClass", DEVICES + "beta1"), ("ResourceSlice", DEVICES + "beta2"),
                              ("DeviceTaintRule", DEVICES + "alpha2"), ("RuntimeClass", "node.k8s.io/v1beta1"),
                              ("PodGroup", "scheduling.sigs.k8s.io/v1alpha1"), ("ControllerRevision", "apps/v1beta2")]:
            self.assertEqual(self.assumed([node("a"), pod("p"), namespaced(kind, version)]), [kind])

    def test_each_foreign_scheduler_name(self):
        objects = [node("a"), deployment(schedulerName="defualt"), pod("p", app="p", schedulerName="other"), pod("q")]
        self.assertEqual(self.assumed(objects), ["schedulerName/defualt", "schedulerName/other"])

    def test_quotas_and_limits_once_they_could_refuse_something(self):
        dump = [node("a"), *running(deployment(), *"aaaa")]
        database = controller("StatefulSet", pod("db", app="db"), volumeClaimTemplates=[CLAIM])
        sizes = namespaced("LimitRange", limits=[{"type": "PersistentVolumeClaim", "max": {"storage": "1Gi"}}])
        for rule, edits in [(quota({"count/replicasets.apps": 1}), [resized(deployment(), "2")]),
                            (quota({"count/deployments.apps": 1}), [deployment("api")]), (sizes, [database]),
                            (quota({"gpu.deviceclass.resource.k8s.io/devices": 1}), gpu_cluster(1))]:
            with self.subTest(rule["spec"]):
                self.assertEqual(self.assumed([*dump, rule], apply=[deployment(replicas=5)]), [])
                self.assertEqual(self.assumed([*dump, rule], apply=edits), [rule["kind"] + "/default/rule"])
                self.assertEqual(self.assumed([*dump, *edits, rule]), [rule["kind"] + "/default/rule"])

    def test_a_quota_on_a_resource_that_claims_count_against(self):
        served = [changed(each, "spec.extendedResourceName", "example.com/gpu") if each["kind"] == "DeviceClass" else each
                  for each in gpu_cluster(1)]
        self.assertEqual(self.assumed([*served, quota({"requests.example.com/gpu": 1})]), ["ResourceQuota/default/rule"])
        self.assertEqual(self.assumed([*served, quota({"requests.example.com/other": 1})]), [])

    def test_a_warning_is_a_notice(self):
        notices = self.simulate([node("a"), changed(deployment(), "spec.replica", 80)])["notices"]
        self.assertIn("unknown field spec.replica", notices[0]["reason"])


class OutputTest(VerdictTest):
    def test_explain_does_not_promise_room_for_every_replica(self):
        text = self.run_on([node("a", "8"), deployment(replicas=50)], command="explain").stdout
        self.assertIn("(like 49 other replicas, each judged alone) would go to a", text)
        self.assertIn("They may not all fit", text)

    def test_explain_names_the_namespace_that_has_the_workload(self):
        run = berth("explain", "-f", ROOT / "examples/demo", "deployment/web")
        self.assertEqual(run.returncode, 2)
        self.assertIn("choose its namespace with -n: shop", run.stderr)

    def test_a_dump_has_only_the_revisions_of_pod_templates(self):
        def revision(name: str) -> dict:
            return {"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": {"name": name}, "data": {}}

        machine = namespaced("VirtualMachine", "kubevirt.io/v1")
        objects = [*(owned_by(controller(kind, pod("web")), revision(kind)) for kind in ("StatefulSet", "DaemonSet")),
                   owned_by(machine, revision("machine")), revision("orphan")]
        dump = json.loads(berth("dump", *self.serve(objects)).stdout)
        self.assertEqual([each["metadata"]["name"] for each in dump["items"]], ["StatefulSet", "DaemonSet"])

    def test_a_slow_run_shows_progress_on_a_terminal_and_clears_it(self):
        terminal, device = pty.openpty()
        self.addCleanup(os.close, terminal)
        text = json.dumps([node(f"n{i}") for i in range(5000)]).encode()
        with subprocess.Popen([BERTH, "simulate", "-f", "-", "-o", "json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=device) as process:
            os.close(device)
            # The text is larger than a pipe, so the run has begun when this returns.
            process.stdin.write(text)
            time.sleep(0.4)
            self.assertEqual(json.loads(process.communicate(timeout=60)[0])["placements"], [])
        self.assertRegex(os.read(terminal, 65536).decode(), r"(?s)\r\x1b\[KLoading: 4096 objects.*\r\x1b\[K$")


if __name__ == "__main__":
    main(needs_cluster=False)
