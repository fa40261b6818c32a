"""Berth's connections: kubeconfig files, connections that go silent, the secure port, and certificates that rotate."""

import http.client
import json
import os
import re
import shutil
import socket
import ssl
import threading
import time

from controlplane import TOKEN, free_port, wait_for
from harness import BERTH, ROOT, ClusterTest, berth, certificate, main, node, pod
from proxy import Proxy
from relay import TcpRelay

UNVERIFIED = ssl._create_unverified_context()


def get(port: int, path: str, host: str = "127.0.0.1", context=UNVERIFIED) -> tuple[int, str]:
    connection = http.client.HTTPSConnection(host, port, context=context, timeout=60)
    connection.request("GET", path)
    reply = connection.getresponse()
    return reply.status, reply.read().decode()


def has_ipv6() -> bool:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        return True
    except OSError:
        return False


class ConnectionTest(ClusterTest):
    installs_crd = False

    def kubeconfig_with(self, user: dict, **cluster):
        stored = json.loads(self.plane.kubeconfig.read_text())
        stored["users"][0]["user"] = user
        stored["clusters"][0]["cluster"] |= cluster
        return self.write(stored, "kubeconfig")

    def serve(self, *flags):
        port = free_port()
        self.start(f"--secure-port={port}", "--bind-address=127.0.0.1", *flags).says("is complete")
        return port

    def test_missing_and_empty_files_of_a_list_are_skipped(self):
        self.create(node("only"), pod("one"))
        useless = [self.dir / "missing", self.write("", "empty"), self.write("# nothing yet\n", "comment")]
        listed = ":".join(map(str, useless))
        outside_a_pod = {name: value for name, value in os.environ.items() if not name.startswith("KUBERNETES_")}
        run = berth("explain", "one", env=outside_a_pod | {"KUBECONFIG": f"{listed}:{self.plane.kubeconfig}"})
        self.assertIn("only", run.stdout, run.stderr)
        run = berth("explain", "one", env=outside_a_pod | {"KUBECONFIG": listed})
        self.assertIn("missing or empty", run.stderr)
        self.assertEqual(berth("explain", "one", "--kubeconfig", useless[0]).returncode, 2)

    def test_proxies_of_the_environment_are_not_used_for_loopback(self):
        self.create(node("only"), pod("one"))
        closed = self.enterContext(socket.socket())
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        proxies = {"HTTPS_PROXY": proxy, "ALL_PROXY": proxy, "NO_PROXY": "", "no_proxy": ""}
        run = berth("explain", "one", "--kubeconfig", self.plane.kubeconfig, env=os.environ | proxies)
        self.assertEqual(run.returncode, 0, run.stderr)
        # A proxy that the file names is used all the same.
        file = self.kubeconfig_with({"token": TOKEN}, **{"proxy-url": proxy})
        run = berth("explain", "one", "--kubeconfig", file, env=os.environ | {"no_proxy": "*"})
        self.assertIn(str(closed.getsockname()[1]), run.stderr)

    def test_a_credential_plugin_is_told_what_kubectl_tells_it(self):
        api_version = "client.authentication.k8s.io/v1"
        reply = json.dumps({"apiVersion": api_version, "kind": "ExecCredential", "status": {"token": TOKEN}})
        plugin = {"apiVersion": api_version, "command": "sh", "interactiveMode": "Never", "provideClusterInfo": True,
                  "args": ["-c", f'printf %s "$KUBERNETES_EXEC_INFO" > {self.dir}/told; echo "$REPLY"'],
                  "env": [{"name": "REPLY", "value": reply}]}
        extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab", "ttl": 5}}
        file = self.kubeconfig_with({"exec": plugin}, extensions=[extension], **{"tls-server-name": "kubernetes.default"})
        self.kubectl("get", "nodes", f"--kubeconfig={file}")
        by_kubectl = json.loads((self.dir / "told").read_text())
        (self.dir / "told").unlink()
        self.assertEqual(berth("explain", "--kubeconfig", file).returncode, 0)
        self.assertEqual(json.loads((self.dir / "told").read_text()), by_kubectl)

    def test_connections_that_go_silent_are_replaced_while_requests_overlap(self):
        relay = TcpRelay(self.plane)
        self.addCleanup(relay.close)
        self.create(node("only"), pod("before"))
        self.start(kubeconfig=relay.kubeconfig)
        self.node_of("before")
        # Watches go on, so that new pods keep the connection for writes busy.
        relay.silence(only_http2=True)
        made = []

        def one_is_bound():
            made.append(self.plane.create(pod(f"after-{len(made)}")))
            return self.split().get("only", 0) > 1

        wait_for(one_is_bound, "Binding on a new connection", 120, 1)

    def test_the_api_servers_authority_is_read_again(self):
        certificate(self.dir, "ca")
        self.create(node("only"), pod("one"))
        file = self.kubeconfig_with({"token": TOKEN}, **{"certificate-authority": "ca.crt"})
        self.start(kubeconfig=file).says("certificate")
        shutil.copy(self.plane.dir / "certs/apiserver.crt", self.dir / "ca.crt")
        self.assertEqual(self.node_of("one"), "only")

    def test_serving_certificates_and_client_authorities_are_read_again(self):
        for name in ("serving", "renewed", "ca", "new-ca"):
            certificate(self.dir, name, f"/CN={name}")
        certificate(self.dir, "admin", "/CN=admin/O=system:masters", "new-ca")
        port = self.serve(f"--tls-cert-file={self.dir}/serving.crt", f"--tls-private-key-file={self.dir}/serving.key",
                          f"--client-ca-file={self.dir}/ca.crt")
        admin = ssl._create_unverified_context()
        admin.load_cert_chain(self.dir / "admin.crt", self.dir / "admin.key")
        first, renewed = ((self.dir / name).read_text() for name in ("serving.crt", "renewed.crt"))
        self.assertEqual(get(port, "/configz", context=admin)[0], 403)

        def served() -> str:
            return ssl.get_server_certificate(("127.0.0.1", port))

        (self.dir / "renewed.crt").replace(self.dir / "serving.crt")
        wait_for(lambda: self.assertEqual(served(), first) or "do not match" in self.processes[0].log(), "warning", 60, 0.2)
        (self.dir / "renewed.key").replace(self.dir / "serving.key")
        (self.dir / "new-ca.crt").replace(self.dir / "ca.crt")
        self.eventually(served, renewed)
        self.eventually(lambda: get(port, "/configz", context=admin)[0], 200)

    def test_silent_and_slow_callers_hold_up_neither_probes_nor_shutdown(self):
        port = self.serve()
        slow = []
        # More than the server keeps open. Each would have its thread for as long as it keeps sending.
        for _ in range(150):
            slow.append(self.enterContext(UNVERIFIED.wrap_socket(socket.create_connection(("127.0.0.1", port), 60))))
            slow[-1].sendall(b"GET /livez HTTP/1.1\r\nX-Slow: ")
            self.trickle(slow)
        for _ in range(200):
            self.enterContext(socket.create_connection(("127.0.0.1", port), 60))
        self.assertEqual(get(port, "/livez"), (200, "ok"))
        slow = [self.enterContext(UNVERIFIED.wrap_socket(socket.create_connection(("127.0.0.1", port), 60)))]
        slow[0].sendall(b"GET /livez HTTP/1.1\r\nX-Slow: ")
        scheduler = self.processes[0].popen
        scheduler.terminate()
        wait_for(lambda: self.trickle(slow) or scheduler.poll() is not None, "exit", 60, 0.2)
        self.assertEqual(scheduler.returncode, 0)

    def trickle(self, callers: list) -> None:
        for each in list(callers):
            try:
                each.sendall(b"x")
            except OSError:
                callers.remove(each)

    def test_the_metrics_of_the_usual_dashboards_are_there(self):
        proxy, port, answered = Proxy(self.plane), free_port(), threading.Event()
        self.addCleanup(answered.set)
        proxy.rule = lambda method, path: path.endswith("/binding") and not answered.wait()
        self.create(node("only", "1"), pod("fits"), pod("big", 2000))
        self.start(f"--secure-port={port}", "--bind-address=127.0.0.1", "--authorization-always-allow-paths=/metrics",
                   kubeconfig=proxy.kubeconfig)
        self.why_pending("big")
        wait_for(lambda: "scheduler_scheduling_algorithm_duration_seconds_count 2" in get(port, "/metrics")[1], "cycles")
        self.assertNotIn('result="scheduled"', get(port, "/metrics")[1])
        answered.set()
        self.node_of("fits")
        host = f"127.0.0.1:{proxy.server_port}"
        for line in ['scheduler_schedule_attempts_total{profile="default-scheduler",result="scheduled"} 1',
                     'scheduler_unschedulable_pods{plugin="NodeResourcesFit",profile="default-scheduler"} 1',
                     f'rest_client_requests_total{{code="201",host="{host}",method="POST"}}',
                     f'rest_client_request_duration_seconds_count{{host="{host}",verb="GET"}}',
                     f'version="{berth("--version").stdout.split()[1]}"}} 1']:
            wait_for(lambda: line in get(port, "/metrics")[1], line)
        started = re.search(r"^process_start_time_seconds (.*)", get(port, "/metrics")[1], re.MULTILINE)
        self.assertAlmostEqual(float(started[1]), time.time(), delta=600)

    def test_the_chart_gives_berth_the_priorities_of_kube_scheduler(self):
        rendered = self.kubectl("template", "berth", ROOT / "deploy/chart", "-n", "berth", "-s",
                                "templates/flow-schemas.yaml", tool="helm")
        self.kubectl("apply", "-f", self.write(rendered))

        def priorities(user: str, lease: str) -> list[str]:
            levels = []
            for method, path in (("PUT", f"/apis/coordination.k8s.io/v1/namespaces/{lease}"),
                                 ("POST", "/api/v1/namespaces/default/pods/none/binding"), ("GET", "/api/v1/nodes")):
                connection = self.plane.connect()
                connection.request(method, path, headers={"Authorization": f"Bearer {TOKEN}", "Impersonate-User": user})
                levels.append(connection.getresponse().headers["X-Kubernetes-PF-PriorityLevel-UID"])
            return levels

        stock = priorities("system:kube-scheduler", "kube-system/leases/kube-scheduler")
        self.assertEqual(len(set(stock)), 2)
        self.eventually(lambda: priorities("system:serviceaccount:berth:berth", "berth/leases/berth"), stock)

    def test_an_unspecified_address_means_both_families(self):
        if not has_ipv6():
            self.skipTest("this host has no IPv6")
        port, shard_port = free_port(), free_port()
        self.start(f"--secure-port={port}").says("is complete")
        certificate(self.dir, "peer")
        shard = self.spawn(BERTH, "shard", f"--listen=0.0.0.0:{shard_port}", f"--peer-cert={self.dir}/peer.crt",
                           f"--peer-key={self.dir}/peer.key", f"--peer-ca={self.dir}/peer.crt")
        shard.says("serving")
        for host in ("127.0.0.1", "::1"):
            self.assertEqual(get(port, "/livez", host), (200, "ok"))
            socket.create_connection((host, shard_port), 30).close()


if __name__ == "__main__":
    main()
