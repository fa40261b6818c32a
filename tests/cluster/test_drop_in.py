"""Berth beside the real kube-scheduler: shadowing it, taking its place, handing back, and following its release."""

import base64
import json
import re
import subprocess

from controlplane import TOKEN, free_port, program, wait_for
from harness import BERTH, HOST, QUICK_LEASE, ROOT, ClusterTest, Process, berth, fetch, main, node, pod, policy, unit
from proxy import Proxy
from workloads import one_per_host, spread

SPREAD = {"topologySpreadConstraints": [spread("web")]}


class DropInTest(ClusterTest):
    def start_kube_scheduler(self, *flags) -> Process:
        return self.spawn(program("kube-scheduler"), f"--kubeconfig={self.plane.kubeconfig}", "--secure-port=0",
                          "--leader-elect-retry-period=500ms", *flags)

    def serving(self) -> list[str]:
        self.port = free_port()
        return ["--bind-address=127.0.0.1", f"--secure-port={self.port}"]

    def read(self, path: str) -> str:
        status, text = fetch(self.port, path, TOKEN)
        self.assertEqual(status, 200)
        return text

    def verdicts(self) -> dict[str, int]:
        found = re.findall(r'^berth_shadow_bindings_total\{verdict="(\w+)"\} (\d+)', self.read("/metrics"), re.M)
        return {verdict: int(count) for verdict, count in found}

    def bind(self, name: str, target: str) -> None:
        self.plane.call("POST", f"/api/v1/namespaces/default/pods/{name}/binding",
                        {"metadata": {"name": name}, "target": {"name": target}})

    def stop(self, process: Process) -> None:
        process.popen.terminate()
        process.popen.wait(60)

    def run_chart(self, *values: str) -> Process:
        """Installs or upgrades the chart, and runs its pod as a kubelet would, with the chart's account."""
        settings = ["schedulerName=default-scheduler", "lease.name=kube-scheduler", "lease.namespace=kube-system", *values]
        notes = self.kubectl("upgrade", "--install", "berth", ROOT / "deploy/chart", "-n", "berth", "--create-namespace",
                             "--skip-crds", "--set", ",".join(settings), tool="helm")
        self.assertNotIn("WARNING", notes)
        spec = self.plane.call("GET", "/apis/apps/v1/namespaces/berth/statefulsets/berth")["spec"]["template"]["spec"]
        files = self.plane.call("GET", "/api/v1/namespaces/berth/configmaps/berth")["data"]
        self.write(files["config.yaml"], "config.yaml")
        for name, value in self.plane.call("GET", "/api/v1/namespaces/berth/secrets/berth-peers")["data"].items():
            self.write(base64.b64decode(value), name)
        kubeconfig = json.loads(self.plane.kubeconfig.read_text())
        token = self.kubectl("create", "token", spec["serviceAccountName"], "-n", "berth").strip()
        kubeconfig["users"][0]["user"] = {"token": token}
        arguments = "\n".join(spec["containers"][0]["args"])
        for old, new in [("/etc/berth-peers", self.dir), ("/etc/berth", self.dir), ("/var/lib/berth", self.dir),
                         ("$(POD_IP)", "127.0.0.1"), (":10260", f":{free_port()}")]:
            arguments = arguments.replace(old, str(new))
        # The API server's authorizer learns of new roles through a watch.
        verb = ["list", "nodes"] if "shadow=true" in values else ["create", "pods", "--subresource=binding"]
        wait_for(lambda: subprocess.run([program("kubectl"), f"--kubeconfig={self.write(kubeconfig, 'kubeconfig')}",
                                         "auth", "can-i", *verb], capture_output=True).returncode == 0, "rights")
        process = self.spawn(BERTH, *arguments.split("\n"), f"--kubeconfig={self.dir}/kubeconfig", *self.serving())
        process.says("is complete")
        return process

    def bound_by_berth(self, name: str) -> bool:
        self.create(pod(name, app="plain"))
        self.node_of(name, 90)
        return '"scheduled"' in self.read(f"/decisions?pod=default/{name}")

    def test_the_chart_shadows_takes_over_and_hands_back_without_a_warning(self):
        self.create(*(node(f"{zone}-{i}", zone=zone) for zone in "abc" for i in range(2)))
        stock = self.start_kube_scheduler("--kube-api-qps=1000", "--kube-api-burst=1000")
        shadow = self.run_chart("shadow=true")
        self.assertIn("berth_passive 1", self.read("/metrics"))
        self.create(*(pod(f"web-{i}", **SPREAD) for i in range(60)))
        self.eventually(lambda: sum(self.verdicts().values()), 60, 150)
        self.assertLessEqual(set(self.verdicts()), {"best", "below_best", "race"})
        self.stop(shadow)

        scheduler = self.run_chart("shadow=false")
        self.eventually(lambda: "berth_passive 1" in self.read("/metrics"), True)
        self.assertFalse(self.bound_by_berth("before"))
        self.stop(stock)
        self.assertTrue(self.bound_by_berth("during"))
        metrics = self.read("/metrics")
        self.assertIn("berth_passive 0", metrics)
        self.assertIn("profiles: default-scheduler; Lease kube-system/kube-scheduler", scheduler.log())
        charted = set(re.findall(r"\b(?:berth|scheduler|process)_\w+", (ROOT / "deploy/chart/dashboard.json").read_text()))
        lacking = {name for name in charted if not re.search(rf"^{name}\b", metrics, re.M)}
        of_unused_features = ("berth_policy_", "berth_queue_", "berth_shadow_")
        self.assertEqual({name for name in lacking if not name.startswith(of_unused_features)}, set())

        self.start_kube_scheduler()
        self.stop(scheduler)
        self.create(pod("after", app="plain"))
        self.node_of("after", 90)
        self.assertEqual(scheduler.popen.returncode, 0)
        self.assertNotRegex(shadow.log() + scheduler.log(), "warning:|error:")

    def test_the_shadow_tells_a_race_from_a_difference(self):
        names = ["a-first", "a-second", "b-late"]
        self.create(node("a"), node("b", zone="b"), node("closing"), node("tight", "1"),
                    *(pod(name, **SPREAD) for name in names), *(pod(name, 600, "x") for name in ("fits", "overbooks")),
                    pod("cordoned", app="x"), pod("skewed", **SPREAD))
        shadow = self.start("--shadow", *self.serving())
        shadow.says("is complete")
        # Decided in the order a, b, a; the second Binding lands last.
        for name in names:
            self.bind(name, name[0])
        self.eventually(lambda: self.verdicts().get("race"), 1)
        self.plane.call("PATCH", "/api/v1/nodes/closing", {"spec": {"unschedulable": True}})
        self.bind("cordoned", "closing")
        for name, target in [("fits", "tight"), ("overbooks", "tight"), ("skewed", "a")]:
            self.bind(name, target)
        # Room that comes free afterwards is no excuse.
        self.plane.remove(self.get("fits"))
        self.eventually(lambda: self.verdicts().get("infeasible"), 2)
        differences = json.loads(self.read("/decisions"))["decisions"]
        self.assertEqual({(each["pod"], each["result"], each["node"]) for each in differences},
                         {("default/overbooks", "infeasible", "tight"), ("default/skewed", "infeasible", "a")})

    def test_decisions_keep_the_unit_and_the_runners_up(self):
        self.create(*(node(f"od-{cpu}", str(cpu), pool="od") for cpu in (2, 4, 8, 16, 32)), policy(unit("od", 1)),
                    pod("one", 1000))
        expected = json.loads(berth("explain", "one", "--kubeconfig", self.plane.kubeconfig, "--context", "lab",
                                    "-o", "json").stdout)["pods"][0]["feasible"]
        self.start(*self.serving())
        self.node_of("one")
        decision = json.loads(self.read("/decisions?pod=default/one"))["decisions"][0]
        self.assertEqual((decision["node"], decision["unit"]), (expected[0]["node"], "od"))
        behind = [{"node": each["node"], "pointsBehind": expected[0]["total"] - each["total"]} for each in expected[1:4]]
        self.assertEqual(decision["runnersUp"], behind)
        run = berth("explain", "--kubeconfig", self.plane.kubeconfig, "--context", "other")
        self.assertIn('--context: there is no context "other"', run.stderr)

    def test_the_event_says_why_and_the_decision_outlives_a_restart(self):
        self.create(node("od-1", pool="od"), node("spot-1", "8", pool="spot"), node("spot-2", "2", pool="spot"),
                    policy(unit("od", 2, maxCount=0), unit("spot", 1)), pod("one", 1000))
        first = self.start()
        why = r"spot-1 \(unit spot; passed over od \(at its cap\); scores spot-1 \d+, spot-2 \d+\)"
        live = ["--kubeconfig", self.plane.kubeconfig]
        wait_for(lambda: re.search("Decided at .*: Successfully assigned default/one to " + why,
                                   berth("explain", "one", *live).stdout), "the event", 60, 0.5)
        self.stop(first)
        self.find("/api/v1/namespaces/default/events", "DELETE")
        self.assertRegex(berth("explain", "one", *live, "--data-dir", self.dir / "data").stdout, "Decided at .*" + why)
        self.start(*self.serving()).says("scheduling, after")
        decisions = json.loads(self.read("/decisions?pod=default/one"))["decisions"]
        self.assertEqual([(each["node"], each["unit"]) for each in decisions], [("spot-1", "spot")])

    def test_explain_says_when_no_leader_is_alive(self):
        def warnings() -> str:
            run = berth("explain", "--kubeconfig", self.plane.kubeconfig, "-o", "json")
            return "".join(json.loads(run.stdout)["warnings"])

        self.create(pod("waiting"))
        self.assertIn("there is no Lease kube-system/kube-scheduler", warnings())
        leader = self.start(*QUICK_LEASE)
        leader.says("scheduling, after")
        self.assertEqual(warnings(), "")
        leader.kill()
        wait_for(lambda: re.match("No leader is alive for default-scheduler: .* last renewed", warnings()),
                 "a warning", 60, 1)

    def test_the_shadow_counts_a_pod_of_no_profile_as_a_difference(self):
        self.create(node("a"), pod("packed", schedulerName="packer"))
        shadow = self.start("--shadow")
        shadow.says("is complete")
        self.bind("packed", "a")
        shadow.says("which Berth would not allow")
        self.stop(shadow)
        self.assertRegex(shadow.log(), "1 held back.*\nNot safe to switch.*\n.*no profile has the schedulerName packer")

    def test_a_name_and_a_lease_that_do_not_go_together_are_warned_of(self):
        self.start("--leader-elect=true", "--leader-elect-resource-name=own").says("BOTH BIND THE SAME PODS")
        self.start("--leader-elect=true", data="other", profiles=[{"schedulerName": "berth"}]).says("NOBODY SCHEDULES")

    def test_the_servers_release_is_followed(self):
        proxy = Proxy(self.plane)
        proxy.rule = lambda method, path: (503, {}, b"") if path == "/version" else None
        self.create(node("only"), pod("one"))
        scheduler = self.start(*self.serving(), kubeconfig=proxy.kubeconfig)
        scheduler.says("waiting for the API server")
        self.assertEqual([fetch(self.port, path)[0] for path in ("/livez", "/readyz")], [200, 503])
        newer = json.dumps({"gitVersion": "v1.99.0"}).encode()
        proxy.rule = lambda method, path: (200, {}, newer) if path == "/version" else None
        self.node_of("one")
        self.assertIn("Kubernetes 1.99 is newer than this Berth knows", scheduler.log())
        self.assertEqual(fetch(self.port, "/readyz")[0], 200)

    def test_a_pod_that_waits_for_its_volume_shows_its_node_as_with_kube_schedulers_gate(self):
        if self.plane.minor() < 34:
            self.skipTest("this kube-scheduler lacks the gate")
        storage_class = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "slow"},
                         "provisioner": "example.com/slow", "volumeBindingMode": "WaitForFirstConsumer"}
        size = {"accessModes": ["ReadWriteOnce"], "storageClassName": "slow"}
        self.create(node("only"), storage_class)
        gate = "--feature-gates=NominatedNodeNameForExpectation=true"
        for name, start in [("theirs", self.start_kube_scheduler), ("ours", self.start)]:
            self.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name},
                         "spec": {**size, "resources": {"requests": {"storage": "1Gi"}}}})
            self.create(pod(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}]))
            scheduler = start(gate, "--leader-elect=false")
            self.eventually(lambda: self.get(name)["status"].get("nominatedNodeName"), "only")
            self.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
                         "spec": {**size, "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"},
                                  "claimRef": {"namespace": "default", "name": name}}})
            self.plane.call("PATCH", f"/api/v1/namespaces/default/persistentvolumeclaims/{name}", {
                "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}})
            self.assertEqual(self.node_of(name, 60), "only")
            scheduler.kill()
        self.assertNotIn("warning:", scheduler.log())

    def test_two_pods_that_kube_scheduler_wrongly_leaves_pending_are_bound(self):
        if self.plane.minor() != 34:
            self.skipTest("other releases have other faults")
        affinity = one_per_host("web")
        affinity["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaceSelector"] = {
            "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["default"]}]}
        unparsable = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 1, "preference": {"matchExpressions": [{"key": HOST, "operator": "Gt", "values": ["many"]}]}}]}}
        self.create(node("a"), node("b"), pod("on-a", nodeName="a"), pod("on-b", nodeName="b"),
                    pod("not-in", app="x", affinity=affinity), pod("unparsable", app="x", affinity=unparsable))
        stock = self.start_kube_scheduler("--leader-elect=false")
        self.why_pending("not-in", "didn't match pod anti-affinity rules")
        self.why_pending("unparsable", "PreScore")
        stock.kill()
        self.start()
        self.assertLessEqual({self.node_of("not-in"), self.node_of("unparsable")}, {"a", "b"})


if __name__ == "__main__":
    main()
