"""Rolling upgrades and rollbacks between $PREVIOUS_BERTH and $BERTH. `make test-upgrade` builds both and runs this."""

import json
import os
import signal
from unittest import mock

import harness
from controlplane import free_port, wait_for
from harness import ClusterTest, berth, main, node, pod, policy, unit
from proxy import Proxy

OLD, NEW = os.environ["PREVIOUS_BERTH"], harness.BERTH
# Long enough for a leader to keep the Lease on a busy machine.
ELECTION = ["--leader-elect=true", "--leader-elect-lease-duration=15s", "--leader-elect-renew-deadline=12s",
            "--leader-elect-retry-period=1s"]


class UpgradeTest(ClusterTest):
    def replica(self, program: str, data: str, **options):
        with mock.patch("harness.BERTH", program):
            return self.start(*ELECTION, f"--peer-listen=127.0.0.1:{free_port()}", data=data, **options)

    def ledger(self, program: str, data: str) -> dict:
        with mock.patch("harness.BERTH", program):
            return json.loads(berth("ledger", "show", "--data-dir", self.dir / data, "-o", "json").stdout)

    def hand_over_with_bindings_under_way(self, before: str, after: str, successors_data: str):
        """The leader grants the rest of a cap, and its Bindings arrive only after its successor has filled the cap."""
        proxy = Proxy(self.plane)
        self.create(node("od-1", pool="od"), policy(unit("od", 1, maxCount=6)), pod("one"), pod("two"))
        leader = self.replica(before, "leader", kubeconfig=proxy.kubeconfig)
        self.eventually(lambda: proxy.statuses("POST", "/binding"), [201] * 2)
        held, release = proxy.hold_bindings()
        self.addCleanup(release.set)
        self.create(*(pod(f"early-{i}") for i in range(4)))
        wait_for(lambda: len(set(held)) == 4, "held Bindings")
        if successors_data == "leader":
            leader.kill()
            stored, read = self.ledger(before, "leader"), self.ledger(after, "leader")
            self.assertEqual(len(stored["grants"]), 4)
            self.assertEqual(read, {key: stored[key] for key in read})
        successor = self.replica(after, successors_data)
        if successors_data != "leader":
            successor.says("contending")
            self.eventually(lambda: len(self.ledger(after, successors_data)["grants"]), 4)
            leader.signal(signal.SIGSTOP)
        self.create(*(pod(f"late-{i}", priorityClassName="system-cluster-critical") for i in range(4)))
        wait_for(lambda: all(self.get(f"late-{i}")["spec"].get("nodeName") for i in range(4)), "late pods", 90)
        release.set()
        wait_for(lambda: len(proxy.statuses("POST", "/binding")) >= 6, "answers to the held Bindings")
        self.assertNotIn(201, proxy.statuses("POST", "/binding")[2:])
        self.assertEqual(self.split()["od"], 6)
        return successor

    def test_a_new_standby_takes_over_from_an_old_leader(self):
        successor = self.hand_over_with_bindings_under_way(OLD, NEW, "standby")
        self.assertIn("with the whole ledger and 4 open grants", successor.log())
        self.assert_ledger_is_clean("standby")

    def test_an_old_standby_takes_over_from_a_new_leader(self):
        self.hand_over_with_bindings_under_way(NEW, OLD, "standby")

    def test_a_new_process_takes_over_with_the_old_leaders_ledger(self):
        successor = self.hand_over_with_bindings_under_way(OLD, NEW, "leader")
        self.assertIn("with the whole ledger and 4 open grants", successor.log())
        self.assertEqual(self.ledger(NEW, "leader")["format"], 2)
        self.assert_ledger_is_clean("leader")

    def test_replicas_are_replaced_one_by_one_during_a_burst(self):
        caps = {"od": 20, "spot": 70}
        self.create(*(node(f"{pool}-1", pool=pool) for pool in caps))
        self.create(policy(unit("od", 2, maxCount=20), unit("spot", 1, maxCount=70)))
        replicas = {name: self.replica(OLD, name, qps=20) for name in "ab"}
        for wave, name in enumerate("ab"):
            before = sum(self.split().get(pool, 0) for pool in caps)
            self.create(*(pod(f"web-{wave}-{i}") for i in range(60)))
            wait_for(lambda: sum(self.split().get(pool, 0) for pool in caps) > before, "Bindings")
            replicas[name].popen.terminate()
            replicas[name].popen.wait(60)
            self.replica(NEW, name, qps=20).says("contending")
        self.eventually(self.split, caps | {"pending": 30}, 90)


if __name__ == "__main__":
    main()
