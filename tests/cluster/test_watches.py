"""How Berth follows a cluster: long lists, odd objects, kinds it cannot read, takeovers, and a restored etcd."""

import base64
import http.client
import json
import shutil
import signal
import threading
from urllib.parse import parse_qs, urlsplit

from controlplane import TOKEN, free_port, wait_for
from harness import ClusterTest, main, node, pod
from proxy import Proxy
from relay import TcpRelay

POD_LIST = "/api/v1/pods?limit=500"
NONCE = "berth.scheduling/takeover"


def protobuf(*fields: tuple[int, bytes]) -> bytes:
    """A message whose fields are all strings or messages."""
    def varint(number: int) -> bytes:
        return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)

    return b"".join(varint(8 * number + 2) + varint(len(value)) + value for number, value in fields)


class WatchTest(ClusterTest):
    installs_crd = False

    def recording_proxy(self, rule=lambda method, path: None) -> tuple[Proxy, list[str]]:
        proxy, asked = Proxy(self.plane), []
        proxy.rule = lambda method, path: asked.append(path) or rule(method, path)
        return proxy, asked

    def create_two_pages_of_pods(self) -> None:
        self.create(node("a"), node("b"), *(pod(f"old-{i}", 1, nodeName="ab"[i % 2]) for i in range(501)))

    def compact_etcd(self, revision: int) -> None:
        url = next(each for each in self.plane.etcd.args if each.startswith("--listen-client-urls=")).partition("=")[2]
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        connection.request("POST", "/v3/kv/compaction", json.dumps({"revision": revision, "physical": True}))
        self.assertEqual(connection.getresponse().status, 200)

    def test_a_byte_that_is_not_utf8_fails_neither_list_nor_watch(self):
        def create_odd_pod(name: bytes) -> None:
            csi = protobuf((1, b"example.com"), (4, protobuf((1, b"caf\xe9"), (2, b"x"))))
            spec = protobuf((1, protobuf((1, b"data"), (2, protobuf((28, csi))))), (2, protobuf((1, b"c"), (2, b"i"))))
            whole = protobuf((1, protobuf((1, b"v1"), (2, b"Pod"))), (2, protobuf((1, protobuf((1, name))), (2, spec))))
            connection = self.plane.connect()
            connection.request("POST", "/api/v1/namespaces/default/pods", b"k8s\0" + whole, {
                "Authorization": f"Bearer {TOKEN}", "Content-Type": "application/vnd.kubernetes.protobuf"})
            reply = connection.getresponse()
            self.assertEqual((reply.status, b"caf\xe9" in reply.read()), (201, True))

        self.create(node("only"))
        create_odd_pod(b"listed")
        proxy, asked = self.recording_proxy()
        self.start(kubeconfig=proxy.kubeconfig).says("is complete")
        create_odd_pod(b"watched")
        self.assertEqual([self.node_of("listed"), self.node_of("watched")], ["only", "only"])
        self.assertEqual(sum(path.startswith(POD_LIST) for path in asked), 1)

    def test_a_list_that_outlasts_the_history_and_its_continue_token_ends_in_a_watch(self):
        self.create_two_pages_of_pods()
        expired = threading.Event()

        def expire_the_first_token(method, path):
            if path == "/api/v1/pods?limit=1":
                return 200, {}, b'{"metadata":{"remainingItemCount":100000000}}'  # Too many for a cached list.
            token = parse_qs(urlsplit(path).query).get("continue")
            if not path.startswith(POD_LIST) or not token or expired.is_set():
                return None
            expired.set()
            self.plane.remove(pod("old-0"))
            self.compact_etcd(int(self.plane.create(pod("new"))["metadata"]["resourceVersion"]))
            # The server's cache keeps recent versions for a while, so the token is aged to get the real refusal.
            aged = json.loads(base64.urlsafe_b64decode(token[0] + "==")) | {"rv": 2}
            text = base64.urlsafe_b64encode(json.dumps(aged).encode()).decode().rstrip("=")
            connection = self.plane.connect()
            connection.request("GET", f"{POD_LIST}&continue={text}", headers={"Authorization": f"Bearer {TOKEN}"})
            reply = connection.getresponse()
            return reply.status, {}, reply.read()

        proxy, asked = self.recording_proxy(expire_the_first_token)
        scheduler = self.start(kubeconfig=proxy.kubeconfig)
        scheduler.says("is complete", 120)
        self.node_of("new")
        self.assertEqual([status for _, path, status in proxy.log if path.startswith(POD_LIST)], [200, 410, 200])
        self.assertIn("outlasted its continue token", scheduler.log())
        # The watch began beside the list, so it needs no history from before the list's end.
        kinds = ["watch" if "watch=1" in path else "page" for path in asked
                 if path.startswith((POD_LIST, "/api/v1/pods?watch"))]
        self.assertIn("watch", kinds[:3])

    def test_a_successor_writes_a_nonce_in_place_of_a_list_and_lists_if_that_is_refused(self):
        self.create_two_pages_of_pods()

        def start(proxy: Proxy):
            return self.start("--leader-elect=true", "--leader-elect-lease-duration=90s",
                              "--leader-elect-renew-deadline=60s", "--leader-elect-retry-period=300ms",
                              f"--peer-listen=127.0.0.1:{free_port()}", data=f"data-{len(self.processes)}",
                              kubeconfig=proxy.kubeconfig)

        def takeover_lists_pods(nonce_status: int) -> bool:
            proxy, asked = self.recording_proxy(lambda method, path: nonce_status != 200 and method == "PATCH"
                                                and "/pods/old-" in path and (nonce_status, {}, b""))
            leader, standby = self.processes[-1], start(proxy)
            standby.says("contending", 120)
            asked.clear()
            leader.popen.terminate()
            standby.says("scheduling, after", 120)
            self.node_of(self.plane.create(pod(f"new-{len(self.processes)}"))["metadata"]["name"])
            self.eventually(lambda: proxy.statuses("PATCH", "/status")[:1], [nonce_status])
            return any(path.startswith(POD_LIST) for path in asked)

        start(Proxy(self.plane)).says("scheduling, after", 120)
        # On a busy machine a nonce may take so long that the successor lists after all.
        self.assertFalse(all(takeover_lists_pods(200) for _ in range(4)))
        self.assertTrue(takeover_lists_pods(403))
        self.assertTrue(any(NONCE in each["metadata"].get("annotations", {}) for each in self.plane.pods()))

    def test_an_idle_cluster_gives_no_warning_and_a_silent_watch_is_replaced(self):
        # Both take about as long as a watch lasts, so they run side by side.
        forbidden = (403, {}, b'{"message":"forbidden"}')
        proxy, asked = self.recording_proxy(lambda method, path: "/volumeattachments" in path and forbidden)
        relay = TcpRelay(self.plane)
        self.addCleanup(relay.close)
        self.create(node("only"), pod("before"))
        idle = self.start(kubeconfig=proxy.kubeconfig, data="idle", profiles=[{"schedulerName": "idle"}])
        self.start(kubeconfig=relay.kubeconfig)
        self.node_of("before")
        idle.says("is complete")
        relay.silence()
        self.create(pod("after"))
        self.assertEqual(self.node_of("after", 180), "only")
        wait_for(lambda: sum(path.startswith("/api/v1/nodes?watch") for path in asked) > 1, "second watch")
        self.assertNotRegex(idle.log(), "warning: (watching|listing)")
        self.assertEqual(sum(path.startswith("/api/v1/nodes?limit=500") for path in asked), 1)
        # The first is forbidden, as under kube-scheduler's role before v1.32, and the second has no CRD.
        for kind in ("/volumeattachments", "/resourcepolicies"):
            self.assertEqual(sum(kind in path for path in asked), 1)

    def test_an_event_that_has_expired_or_was_dropped_is_made_again(self):
        events = "/apis/events.k8s.io/v1/namespaces/default/events"
        proxy, _ = self.recording_proxy(lambda method, path: path == events and not proxy.statuses("POST", events)
                                        and (500, {}, b""))
        self.create(node("only", "2"), pod("resident", 1500, nodeName="only"), pod("unlucky", 1900))
        self.start(kubeconfig=proxy.kubeconfig, podInitialBackoffSeconds=1, podMaxBackoffSeconds=1)
        wait_for(lambda: proxy.statuses("POST", events), "dropped event")
        for millicores in (2100, 2200):
            self.plane.call("PATCH", "/api/v1/nodes/only/status", {"status": {"allocatable": {"cpu": f"{millicores}m"}}})
            made = wait_for(lambda: [each for each in self.plane.call("GET", events)["items"]
                                     if each["regarding"]["name"] == "unlucky"], "event")
            self.plane.call("DELETE", f"{events}/{made[0]['metadata']['name']}")
        self.assertEqual((made[0]["reason"], made[0]["series"]["count"]), ("FailedScheduling", 2))

    def test_a_running_scheduler_follows_a_restore_of_etcd(self):
        plane = self.plane
        self.create(node("only", "2"), pod("pending-again", 1000), pod("restored", 1000, nodeName="only"))
        plane.etcd.send_signal(signal.SIGSTOP)
        shutil.copytree(plane.dir / "etcd", self.dir / "backup")
        plane.etcd.send_signal(signal.SIGCONT)
        scheduler = self.start()
        self.node_of("pending-again")
        plane.remove(pod("restored"))
        self.create(pod("lost", 1000))
        self.node_of("lost")
        for process in (plane.apiserver, plane.etcd):
            process.kill()
            process.wait()
        shutil.rmtree(plane.dir / "etcd")
        shutil.move(self.dir / "backup", plane.dir / "etcd")
        plane.etcd = plane.spawn("etcd", plane.etcd.args)
        plane.restart_apiserver()
        self.assertEqual(self.node_of("pending-again", 120), "only")
        self.assertIsNone(self.get("lost"))
        self.create(pod("excess", 100))
        self.why_pending("excess", "Insufficient cpu")
        self.assertIsNone(scheduler.popen.poll())


if __name__ == "__main__":
    main()
