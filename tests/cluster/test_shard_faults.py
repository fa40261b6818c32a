"""Shard processes that die, or whose link is cut, while pods are being scheduled.

Where the machine allows it, this script runs in a network namespace of its own, in which it can make links and cut them.
"""

import os
import re
import shutil
import socket
import subprocess
import sys

from controlplane import wait_for
from harness import BERTH, ClusterTest, Process, certificate, main, node, pod

NODES = 60
UNSHARE = ["unshare", "--user", "--map-root-user", "--net"]
IS_ISOLATED = "BERTH_TEST_OWN_NETWORK" in os.environ


def ip(*arguments, inside: Process | None = None) -> None:
    entering = ["nsenter", f"--net=/proc/{inside.popen.pid}/ns/net"] if inside else []
    subprocess.run([*entering, "ip", *map(str, arguments)], check=True)


class ShardFaultTest(ClusterTest):
    def setUp(self) -> None:
        super().setUp()
        self.made = 0
        self.create(*(node(f"n-{i}", "10") for i in range(NODES)))

    def add_pods(self, count: int) -> None:
        """No two are alike, so each needs the shards."""
        self.create(*(pod(f"pod-{i}", 100 + i) for i in range(self.made, self.made + count)))
        self.made += count

    def assert_all_are_bound(self) -> None:
        self.eventually(self.split, {"n": self.made})

    def next_move(self, scheduler: Process, known: int) -> int:
        """Nodes move when the scheduler next needs its shards."""
        def moves() -> list[str]:
            found = re.findall(rf"(\d+) of {NODES} nodes moved", scheduler.log())[known:]
            if not found:
                self.create(pod(f"pod-{self.made}", 1))
                self.made += 1
            return found

        return int(wait_for(moves, "move", 60, 0.5)[0])

    def test_a_shard_that_is_killed_in_a_burst_loses_no_pod_and_only_its_nodes_move(self):
        shards = [self.start_shard() for _ in range(3)]
        scheduler = self.start("--shard-peers=" + ",".join(address for _, address in shards), qps=20)
        self.add_pods(1)
        self.assert_all_are_bound()
        shares = []
        for process, address in shards:
            known = scheduler.log().count("nodes moved")
            self.add_pods(60)
            process.kill()
            shares.append(self.next_move(scheduler, known))
            self.assert_all_are_bound()
            self.start_shard(port=int(address.split(":")[1]))
            self.assertEqual(self.next_move(scheduler, known + 1), shares[-1])
        # Each node has moved exactly once, so none moved with another shard's.
        self.assertEqual(sum(shares), NODES, shares)

    def identity(self) -> list[str]:
        certificate(self.dir, "ca", "/CN=ca")
        certificate(self.dir, "peer", signer="ca")
        return [f"--peer-cert={self.dir}/peer.crt", f"--peer-key={self.dir}/peer.key", f"--peer-ca={self.dir}/ca.crt"]

    def test_a_broken_tls_connection_closes_no_other(self):
        identity = self.identity()
        (doomed, lost), (_, kept) = self.start_shard(*identity), self.start_shard(*identity)
        scheduler = self.start(f"--shard-peers={lost},{kept}", *identity)
        self.add_pods(10)
        self.assert_all_are_bound()
        doomed.kill()
        with socket.create_connection(("127.0.0.1", int(kept.split(":")[1]))) as health_check:
            health_check.sendall(b"GET / HTTP/1.0\r\n\r\n")
        scheduler.says(f"shard {lost} is lost")
        self.add_pods(10)
        self.assert_all_are_bound()
        self.start_shard(*identity, port=int(lost.split(":")[1]))
        self.eventually(lambda: scheduler.log().count(f"shard {lost} is in use"), 2)
        self.assertNotIn(f"shard {kept} is lost", scheduler.log())

    def start_shard_behind_a_link(self, number: int, identity: list) -> str:
        link, ours, theirs = f"to-shard-{number}", f"192.0.2.{4 * number + 1}", f"192.0.2.{4 * number + 2}"
        shard = self.spawn("unshare", "--net", BERTH, "shard", "--listen=0.0.0.0:10261", *identity)
        shard.says("serving")
        ip("link", "add", "name", link, "type", "veth", "peer", "name", "uplink", "netns", shard.popen.pid)
        for name, address, inside in ((link, ours, None), ("uplink", theirs, shard)):
            ip("address", "add", f"{address}/30", "dev", name, inside=inside)
            ip("link", "set", name, "up", inside=inside)
        self.addCleanup(subprocess.run, ["ip", "link", "delete", link], capture_output=True)
        return f"{theirs}:10261"

    def test_scheduling_goes_on_when_the_link_to_a_shard_is_cut(self):
        if not IS_ISOLATED:
            self.skipTest("this machine does not allow network namespaces")
        identity = self.identity()
        addresses = [self.start_shard_behind_a_link(number, identity) for number in range(2)]
        cut_off = self.processes[0]
        scheduler = self.start("--shard-peers=" + ",".join(addresses), *identity)
        for address in addresses:
            scheduler.says(f"shard {address} is in use")
        self.add_pods(30)
        self.assert_all_are_bound()
        known = scheduler.log().count("nodes moved")

        # The far end stays up but answers to no address, so packets vanish without an error.
        ip("address", "flush", "dev", "uplink", inside=cut_off)
        self.add_pods(60)
        self.assert_all_are_bound()
        scheduler.says(f"shard {addresses[0]} is lost")
        share = self.next_move(scheduler, known)
        self.assertTrue(0 < share < NODES, share)

        ip("address", "add", addresses[0].split(":")[0] + "/30", "dev", "uplink", inside=cut_off)
        self.assertEqual(self.next_move(scheduler, known + 1), share)
        self.add_pods(30)
        self.assert_all_are_bound()
        self.assertNotIn(f"shard {addresses[1]} is lost", scheduler.log())


def can_isolate() -> bool:
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        return False
    probe = [*UNSHARE, "ip", "link", "add", "name", "here", "type", "veth", "peer", "name", "there"]
    return subprocess.run(probe, capture_output=True).returncode == 0


if __name__ == "__main__":
    if IS_ISOLATED:
        ip("link", "set", "lo", "up")
    elif can_isolate():
        os.execvpe("unshare", [*UNSHARE, sys.executable, *sys.argv], os.environ | {"BERTH_TEST_OWN_NETWORK": "1"})
    main()
