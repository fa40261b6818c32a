"""An operator's way: shadow, explain, install with Helm, watch, and take kube-scheduler's place."""

import base64
import json
import shutil
import subprocess

from controlplane import TOKEN, free_port, program, wait_for
from harness import BERTH, QUICK_LEASE, ROOT, ClusterTest, berth, certificate, fetch, main, node, pod, policy, unit
from proxy import Proxy


class OperatorTest(ClusterTest):
    def kubeconfig_for(self, user: dict):
        stored = json.loads(self.plane.kubeconfig.read_text())
        stored["users"][0]["user"] = user
        return self.write(stored, "kubeconfig")

    def test_shadow_judges_and_writes_nothing(self):
        proxy, port = Proxy(self.plane), free_port()
        self.create(node("roomy"), node("tight", "1"), node("tiny", "100m"))
        shadow = self.start("--shadow", "--leader-elect", "--bind-address=127.0.0.1", f"--secure-port={port}",
                            "--authorization-always-allow-paths=/metrics", kubeconfig=proxy.kubeconfig)
        shadow.says("is complete")
        for target in ("roomy", "tight", "tiny"):
            self.create(pod(target, 400))
            self.plane.call("POST", f"/api/v1/namespaces/default/pods/{target}/binding",
                            {"metadata": {"name": target}, "target": {"name": target}})
        shadow.says("default/tiny went to tiny, which Berth would not allow: Insufficient cpu")
        self.assertIn('berth_shadow_bindings_total{verdict="below_best"} 1', fetch(port, "/metrics")[1])
        shadow.popen.terminate()
        self.assertEqual(shadow.popen.wait(30), 0)
        self.assertRegex(shadow.log(), "Judged 3 bindings: 1 on a best node, 1 on a feasible .* 1 on an infeasible node")
        self.assertEqual({method for method, _, _ in proxy.log}, {"GET"})
        self.assertFalse((self.dir / "data").exists())

    def test_explain_reads_a_live_cluster(self):
        self.create(node("near", "1900m"), node("far", "1"), pod("big", 2000), pod("placed", nodeName="far"))
        run = berth("explain", "big", "default/placed", "--kubeconfig", self.plane.kubeconfig)
        self.assertRegex(run.stdout, r"near +100m short of cpu .*\n +far +1100m short of cpu")
        self.assertIn("default/placed is on far; placed afresh, it would go to near", run.stdout)

    def test_only_the_health_routes_are_open(self):
        port = free_port()
        self.create(node("od-1", pool="od"), policy(unit("od", 1, maxCount=1)), pod("one"))
        self.start("--bind-address=127.0.0.1", f"--secure-port={port}")
        self.node_of("one")
        certificate(self.plane.dir, "admin", "/CN=admin/O=system:masters", "clients", "sa.key")
        certificate(self.dir, "stranger", "/CN=admin/O=system:masters")
        self.kubectl("create", "serviceaccount", "nobody")
        nobody = self.kubectl("create", "token", "nobody").strip()
        for path in ("/healthz", "/livez", "/readyz"):
            self.assertEqual(fetch(port, path), (200, "ok"))
        for path in ("/metrics", "/configz", "/decisions"):
            callers = [
                {},
                {"token": "wrong"},
                {"token": nobody},
                {"cert": (self.dir / "stranger.crt", self.dir / "stranger.key")},
                {"token": TOKEN},
                {"cert": (self.plane.dir / "admin.crt", self.plane.dir / "admin.key")},
            ]
            self.assertEqual([fetch(port, path, **caller)[0] for caller in callers], [403, 401, 403, 403, 200, 200])
        metrics = fetch(port, "/metrics", TOKEN)[1]
        for line in [
            'scheduler_schedule_attempts_total{profile="default-scheduler",result="scheduled"} 1',
            'scheduler_pending_pods{queue="active"} 0',
            'berth_policy_unit_max_pods{policy="default/web",unit="od"} 1',
        ]:
            self.assertIn(line, metrics)
        decisions = json.loads(fetch(port, "/decisions?pod=default/one", TOKEN)[1])["decisions"]
        self.assertEqual([(each["result"], each["node"]) for each in decisions], [("scheduled", "od-1")])
        if promtool := shutil.which("promtool"):
            subprocess.run([promtool, "check", "metrics"], input=metrics, text=True, check=True)
            subprocess.run([promtool, "check", "rules", ROOT / "deploy/chart/alerts.yaml"], check=True)

    def test_a_kubeadm_command_line_works_with_the_stock_role(self):
        certificate(self.plane.dir, "scheduler", "/CN=system:kube-scheduler", "clients", "sa.key")
        file = self.kubeconfig_for({f"client-{part}-data": base64.b64encode((self.plane.dir / name).read_bytes()).decode()
                                    for part, name in (("certificate", "scheduler.crt"), ("key", "scheduler.key"))})
        self.create(node("only"), pod("one"))
        scheduler = self.spawn(BERTH, f"--authentication-kubeconfig={file}", f"--authorization-kubeconfig={file}",
                               "--bind-address=127.0.0.1", f"--kubeconfig={file}", "--leader-elect=true",
                               f"--secure-port={free_port()}", "--profiling=false")
        # With the CRD installed, scheduling without reading the policies would break their caps.
        scheduler.says("cannot list resource \"resourcepolicies\"")
        self.assertNotIn("nodeName", self.get("one")["spec"])
        self.kubectl("apply", "-f", ROOT / "deploy/kube-scheduler-role.yaml")
        self.assertEqual(self.node_of("one"), "only")
        self.assertEqual(scheduler.log().count("--profiling has no effect"), 1)

    def test_the_file_that_kube_scheduler_writes_works(self):
        written = self.dir / "written.yaml"
        subprocess.run([program("kube-scheduler"), f"--kubeconfig={self.plane.kubeconfig}", "--secure-port=0",
                        f"--write-config-to={written}"], check=True, capture_output=True)
        self.create(node("only"), pod("one"))
        scheduler = self.spawn(BERTH, "run", f"--config={written}", "--secure-port=0", f"--data-dir={self.dir}",
                               "--logging-format=json")
        self.assertEqual(self.node_of("one"), "only")
        messages = [json.loads(line)["msg"] for line in scheduler.log().splitlines()]
        self.assertEqual(sum("Berth scores every node" in each for each in messages), 1)

    def test_the_chart_runs_on_its_own_service_account(self):
        self.kubectl("install", "berth", ROOT / "deploy/chart", "-n", "berth", "--create-namespace",
                     "--set", "shards.replicas=2", tool="helm")
        installed = self.plane.call("GET", "/apis/apps/v1/namespaces/berth/statefulsets/berth")["spec"]["template"]["spec"]
        self.write(
            self.plane.call("GET", "/api/v1/namespaces/berth/configmaps/berth")["data"]["config.yaml"], "config.yaml"
        )
        for name, value in self.plane.call("GET", "/api/v1/namespaces/berth/secrets/berth-peers")["data"].items():
            self.write(base64.b64decode(value), name)
        token = self.kubectl("create", "token", installed["serviceAccountName"], "-n", "berth").strip()
        shard_port, port = free_port(), free_port()

        def as_the_kubelet_would(arguments: list[str]) -> list[str]:
            text = "\n".join(arguments)
            for old, new in [("/etc/berth-peers", self.dir), ("/etc/berth", self.dir), ("/var/lib/berth", self.dir),
                             ("$(POD_IP)", "127.0.0.1"), ("berth-shards.berth.svc", "localhost"),
                             (":10260", f":{free_port()}"), (":10261", f":{shard_port}")]:
                text = text.replace(old, str(new))
            return text.split("\n")

        shards = self.plane.call("GET", "/apis/apps/v1/namespaces/berth/deployments/berth-shards")["spec"]["template"][
            "spec"
        ]
        self.spawn(BERTH, *as_the_kubelet_would(shards["containers"][0]["args"])).says("serving")
        self.create(node("od-1", "1", pool="od"), policy(unit("od", 1)), pod("victim", 1000, "other", nodeName="od-1"),
                    pod("ours", schedulerName="berth", priorityClassName="system-cluster-critical"), pod("theirs", app="x"))
        scheduler = self.spawn(BERTH, *as_the_kubelet_would(installed["containers"][0]["args"]), *QUICK_LEASE,
                               f"--kubeconfig={self.kubeconfig_for({'token': token})}", "--bind-address=127.0.0.1",
                               f"--secure-port={port}")
        self.assertEqual(self.node_of("ours"), "od-1")
        wait_for(lambda: "od 1" in self.kubectl("get", "resourcepolicies"), "status")
        self.assertIn('berth_shards{state="remote"} 1', fetch(port, "/metrics", TOKEN)[1])
        self.assertTrue(self.find("/apis/coordination.k8s.io/v1/namespaces/berth/leases/berth"))
        self.assertNotIn("nodeName", self.get("theirs")["spec"])
        self.assertNotIn("warning:", scheduler.log())


if __name__ == "__main__":
    main()
