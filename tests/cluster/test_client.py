"""Berth against a real API server: credentials, lists, watches, writes and their failures."""

import json
import os
import threading
import time

from controlplane import TOKEN, path_of, wait_for
from harness import ClusterTest, berth, certificate, main, node, pod, policy, unit
from proxy import Proxy


class ClientTest(ClusterTest):
    installs_crd = False

    def kubeconfig_with(self, user: dict, **cluster):
        stored = json.loads(self.plane.kubeconfig.read_text())
        stored["users"][0]["user"] = user
        stored["clusters"][0]["cluster"] |= cluster
        return self.write(stored, f"kubeconfig-{len(self.processes)}")

    def events_of(self, name: str) -> list[tuple[str, str]]:
        items = self.plane.call("GET", "/apis/events.k8s.io/v1/namespaces/default/events")["items"]
        return sorted((each["reason"], each["note"]) for each in items if each["regarding"]["name"] == name)

    def test_a_pod_is_reported_then_woken_and_bound(self):
        self.create(node("small", "1"), pod("big", 2000), pod("foreign", schedulerName="other"))
        self.start()
        message = self.why_pending("big", "0/1 nodes are available: 1 Insufficient cpu.")
        self.create(node("large"))
        self.assertEqual(self.node_of("big"), "large")
        self.eventually(lambda: self.events_of("big"),
                        [("FailedScheduling", message), ("Scheduled", "Successfully assigned default/big to large")])
        self.assertNotIn("nodeName", self.get("foreign")["spec"])

    def test_a_gated_pod_waits_for_its_gate(self):
        gated = pod("gated", schedulingGates=[{"name": "example.com/wait"}])
        self.create(node("only"), gated, pod("free"))
        self.start()
        self.node_of("free")
        self.assertNotIn("nodeName", self.get("gated")["spec"])
        self.plane.call("PATCH", path_of(gated), {"spec": {"schedulingGates": None}})
        self.assertEqual(self.node_of("gated"), "only")

    def test_each_kind_of_credentials(self):
        certificate(self.plane.dir, "admin", "/CN=admin/O=system:masters", "clients", "sa.key")
        self.write(TOKEN + "\n", "token")
        reply = json.dumps({"kind": "ExecCredential", "status": {"token": TOKEN}})
        users = [{"tokenFile": "token"},
                 {"client-certificate": str(self.plane.dir / "admin.crt"), "client-key": str(self.plane.dir / "admin.key")},
                 {"exec": {"command": "sh", "args": ["-c", 'echo "$REPLY"'], "env": [{"name": "REPLY", "value": reply}]}}]
        self.create(node("only"))
        for number, user in enumerate(users):
            self.create(pod(f"pod-{number}"))
            scheduler = self.start(kubeconfig=self.kubeconfig_with(user, **{"tls-server-name": "kubernetes.default"}))
            self.assertEqual(self.node_of(f"pod-{number}"), "only")
            scheduler.kill()

    def test_a_rotated_token_is_picked_up(self):
        self.write("expired", "token")
        self.create(node("only"), pod("one"))
        self.start(kubeconfig=self.kubeconfig_with({"tokenFile": "token"})).says("HTTP 401")
        self.write(TOKEN, "token")
        self.assertEqual(self.node_of("one"), "only")

    def test_a_server_that_another_authority_signed_is_refused(self):
        certificate(self.dir, "other")
        file = self.kubeconfig_with({"token": TOKEN}, **{"certificate-authority": "other.crt"})
        run = berth("explain", "--kubeconfig", file)
        self.assertEqual(run.returncode, 1)
        self.assertIn("certificate", run.stderr)

    def test_a_restart_of_the_api_server_is_survived(self):
        self.create(node("only", "1"), pod("before", 600))
        self.start()
        self.node_of("before")
        self.plane.restart_apiserver()
        self.create(pod("after", 400))
        self.assertEqual(self.node_of("after"), "only")
        self.create(pod("excess", 100))
        self.why_pending("excess", "Insufficient cpu")

    def test_retry_after_is_honoured(self):
        proxy, tries = Proxy(self.plane), []

        def busy_twice(method, path):
            if path.endswith("/binding"):
                tries.append(time.monotonic())
                return (429, {"Retry-After": 1}, b"") if len(tries) <= 2 else None

        proxy.rule = busy_twice
        self.create(node("only"), pod("one"))
        self.start(kubeconfig=proxy.kubeconfig)
        self.node_of("one")
        self.assertEqual(len(tries), 3)
        self.assertGreaterEqual(tries[2] - tries[0], 2)

    def test_a_binding_that_errs_is_fenced_before_its_room_is_reused(self):
        proxy = Proxy(self.plane)
        proxy.rule = lambda method, path: path.endswith("/binding") and not proxy.statuses("POST", path) and (500, {}, b"")
        self.create(node("only"), pod("one"))
        self.start(kubeconfig=proxy.kubeconfig)
        self.node_of("one")
        writes = [path.rsplit("/", 1)[1] for method, path, _ in proxy.log if method != "GET" and "/pods/" in path]
        self.assertEqual(writes[:2], ["binding", "status"])
        self.assertIn("berth.scheduling/fence", self.get("one")["metadata"]["annotations"])

    def test_a_name_reused_while_the_watch_was_cut_leaves_the_room_right(self):
        proxy, mended = Proxy(self.plane), threading.Event()
        self.create(node("only", "4"), pod("reused", 3000, nodeName="only"), pod("waiting", 2000))
        self.start(kubeconfig=proxy.kubeconfig)
        self.why_pending("waiting")
        gone = b'{"type":"ERROR","object":{"code":410,"message":"too old"}}\n'

        def expire_once(method, path):
            if "/pods?watch" in path and not mended.is_set():
                mended.wait()
                return 200, {}, gone

        proxy.rule = expire_once
        proxy.cut_watches()
        self.plane.remove(pod("reused"))
        self.create(pod("reused", 1000, nodeName="only"))
        mended.set()
        self.assertEqual(self.node_of("waiting"), "only")
        self.create(pod("fits", 1000))
        self.node_of("fits")
        self.create(pod("excess", 100))
        self.why_pending("excess", "Insufficient cpu")

    def test_nothing_is_decided_before_every_list_in_either_order(self):
        self.create(node("a-full", "1"), pod("resident", 1000, nodeName="a-full"), node("b-free", "1"))
        for late in ("nodes", "pods"):
            proxy = Proxy(self.plane)
            proxy.rule = lambda method, path: time.sleep(1 if f"/{late}?limit" in path else 0)
            self.create(pod("new", 1000))
            scheduler = self.start(kubeconfig=proxy.kubeconfig, data=late)
            self.assertEqual(self.node_of("new"), "b-free")
            self.assertEqual(proxy.statuses("PATCH", "/status"), [])
            scheduler.kill()
            self.plane.remove(pod("new"))

    def test_an_unchanged_status_is_not_rewritten(self):
        proxy = Proxy(self.plane)
        self.create(node("only", "2"), pod("resident", 1500, nodeName="only"), pod("big", 1900))
        first = self.start(kubeconfig=proxy.kubeconfig)
        self.why_pending("big")
        first.kill()
        second = self.start("-v=2", kubeconfig=proxy.kubeconfig)
        second.says("default/big: unschedulable")
        self.plane.call("PATCH", "/api/v1/nodes/only/status", {"status": {"allocatable": {"cpu": "2100m"}}})
        wait_for(lambda: second.log().count("default/big: unschedulable") == 2, "second attempt")
        self.create(pod("small"))
        self.node_of("small")
        self.assertEqual(proxy.statuses("PATCH", "/big/status"), [200])

    def test_the_crd_is_noticed_when_it_arrives(self):
        self.create(node("od-1", pool="od"), pod("before", app="other"))
        self.start()
        self.node_of("before")
        self.install_crd()
        closed = policy(unit("od", 1, maxCount=0))
        self.create(closed)
        wait_for(lambda: "status" in self.plane.call("GET", path_of(closed)), "status")
        self.create(pod("after"))
        self.why_pending("after", "at its cap (0 of 0 pods)")


class BacklogTest(ClusterTest):
    def empty_cluster(self):
        """The control plane goes with this one test."""

    def test_hopeless_pods_do_not_hold_up_a_small_one(self):
        self.create(
            {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}
        )
        self.create(*(node(f"n-{i}", "4") for i in range(50)))
        # Large enough nodes exist, so that each change to one wakes them all.
        self.create(*(pod(f"held-{i}", 3000, nodeName=f"n-{i}", priorityClassName="high") for i in range(50)))
        self.create(*(pod(f"hopeless-{i}", 2000, priorityClassName="high") for i in range(5000)))
        self.start(qps=50).says("scheduling, after")
        self.create(pod("small"))
        for step in range(600 if os.environ.get("BERTH_SANITIZE") else 80):
            if "nodeName" in self.get("small")["spec"] and step >= 20:
                break
            self.plane.call("PATCH", "/api/v1/nodes/n-0/status", {"status": {"allocatable": {"cpu": f"{4001 + step}m"}}})
            time.sleep(0.1)
        # Their 5,000 status writes alone take 100 s at this rate.
        self.assertIn("nodeName", self.get("small")["spec"])


if __name__ == "__main__":
    main()
