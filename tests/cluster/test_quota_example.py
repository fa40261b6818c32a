"""examples/quota, built outside the tree: a feature with a CRD, a hold, a status and a metric."""

import json
import os
import random
import signal
import ssl
import subprocess
import tempfile
import threading
import time
import unittest
import urllib.request
from pathlib import Path

from controlplane import TOKEN, free_port, wait_for
from harness import PATIENT_LEASE, ROOT, ClusterTest, config, main, node, pod
from outside import build_outside
from proxy import Proxy

EXAMPLE = ROOT / "examples/quota"
QUOTAS = "/apis/example.com/v1/teamquotas"


def member(name: str, **spec) -> dict:
    made = pod(name, **spec)
    made["metadata"]["labels"]["example.com/team"] = "search"
    return made


@unittest.skipIf(os.environ.get("BERTH_SANITIZE"), "a sanitised build is not for installing")
class QuotaExampleTest(ClusterTest):
    installs_crd = False

    @classmethod
    def setUpClass(cls) -> None:
        cls.program = build_outside(EXAMPLE, Path(cls.enterClassContext(tempfile.TemporaryDirectory()))) / "quota-scheduler"
        super().setUpClass()
        cls.kubectl("apply", "-f", EXAMPLE / "crd.yaml")
        wait_for(lambda: cls.find("/apis/example.com/v1") and cls.find(QUOTAS), "the CRD")

    def set_quota(self, pods: int) -> None:
        self.find(QUOTAS, "DELETE")
        self.plane.call("POST", QUOTAS, {"apiVersion": "example.com/v1", "kind": "TeamQuota",
                                         "metadata": {"name": "search"}, "spec": {"maxPods": pods}})

    def replica(self, data: str, *flags, kubeconfig=None, qps: int = 2000):
        client = {"kubeconfig": str(kubeconfig or self.plane.kubeconfig), "qps": qps, "burst": 1}
        settings = config(clientConnection=client,
                          profiles=[{"plugins": {"multiPoint": {"enabled": [{"name": "TeamQuota"}]}}}])
        return self.spawn(self.program, "run", f"--config={self.write(settings, f'{data}.json')}", "--secure-port=0",
                          f"--data-dir={self.dir / data}", "--pod-max-in-unschedulable-pods-duration=0", *flags)

    def command(self, *arguments) -> str:
        argv = [self.program, *arguments, "--config", EXAMPLE / "config.yaml"]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout

    def test_simulate_and_rbac_know_the_quota(self):
        result = json.loads(self.command("simulate", "-f", EXAMPLE / "cluster.yaml", "-o", "json"))
        self.assertEqual((len(result["placements"]), len(result["unschedulable"])), (3, 2))
        self.assertIn("team search is at its quota of 3 pods", result["unschedulable"][0]["message"])
        self.assertIn('resources: ["teamquotas/status"], verbs: ["patch"]', self.command("rbac"))

    def test_a_waiting_pod_wakes_and_the_status_and_metric_follow(self):
        self.set_quota(1)
        self.create(node("only-1"), member("first"))
        port = free_port()
        self.replica("data", "--leader-elect=false", f"--secure-port={port}", "--bind-address=127.0.0.1")
        self.node_of("first")
        self.create(member("second"))
        self.why_pending("second", "at its quota of 1 pods")
        self.plane.call("PATCH", f"{QUOTAS}/search", {"spec": {"maxPods": 2}})
        self.node_of("second")
        self.eventually(lambda: self.find(f"{QUOTAS}/search").get("status"), {"pods": 2})
        request = urllib.request.Request(f"https://127.0.0.1:{port}/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
        with urllib.request.urlopen(request, context=ssl._create_unverified_context()) as answer:
            self.assertIn('example_team_pods{team="search"} 2', answer.read().decode())

    def test_the_limit_survives_kills_during_a_burst(self):
        self.set_quota(20)
        self.create(node("only-1"), *(member(f"burst-{i}") for i in range(40)))
        chance = random.Random(1)
        for _ in range(6):
            process = self.replica("data", "--leader-elect=false", qps=40)
            process.says("scheduling, after")
            time.sleep(chance.uniform(0, 0.15))
            process.kill()
            self.assertLessEqual(self.split().get("only", 0), 20)
        self.replica("data", "--leader-elect=false")
        self.eventually(self.split, {"only": 20, "pending": 20})

    def test_the_limit_survives_a_frozen_leaders_late_bindings(self):
        proxy, release, held = Proxy(self.plane), threading.Event(), []
        proxy.rule = lambda method, path: path.endswith("/binding") and (held.append(path) or not release.wait())
        self.addCleanup(release.set)
        self.set_quota(4)
        self.create(node("only-1"))
        leader = self.replica("leader", *PATIENT_LEASE, f"--peer-listen=127.0.0.1:{free_port()}",
                              kubeconfig=proxy.kubeconfig)
        leader.says("scheduling, after")
        self.replica("successor", *PATIENT_LEASE, f"--peer-listen=127.0.0.1:{free_port()}").says("following the leader")
        self.create(*(member(f"early-{i}") for i in range(4)))
        wait_for(lambda: len(held) == 4, "held Bindings")
        leader.signal(signal.SIGSTOP)
        self.create(*(member(f"late-{i}", priorityClassName="system-cluster-critical") for i in range(4)))
        self.eventually(self.split, {"only": 4, "pending": 4})
        release.set()
        self.eventually(lambda: proxy.statuses("POST", "/binding"), [409] * 4)
        self.assertEqual(self.split(), {"only": 4, "pending": 4})


if __name__ == "__main__":
    main()
