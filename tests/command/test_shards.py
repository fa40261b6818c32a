"""Shards in threads and in processes, and what guards the way between processes."""

import random
import socket

import hard_workloads
import workloads
from harness import FileTest, berth, certificate, main, node, pod


class ShardTest(FileTest):
    def test_the_layout_never_changes_a_placement(self):
        peers = ",".join(self.start_shard()[1] for _ in range(2))
        for name in workloads.WORKLOADS | workloads.SCENES:
            with self.subTest(name):
                file = self.write(list(workloads.cluster(name, 600, 200 if name == "preemption" else 2000)))
                one = self.result("simulate", file, "--seed=7")
                self.assertEqual(one["unschedulable"], [])
                self.assertEqual(bool(one["preempted"]), name == "preemption")
                self.assertTrue(one == self.result("simulate", file, "--seed=7", "--shards=4"))
                self.assertTrue(one == self.result("simulate", file, "--seed=7", f"--shard-peers={peers}"))
                self.assertEqual((self.log.count("is in use"), self.log.count("is lost")), (2, 0))

    def test_the_layout_changes_no_placement_victim_or_message_on_the_hard_workloads(self):
        peers = ",".join(self.start_shard()[1] for _ in range(2))
        for name in hard_workloads.WORKLOADS:
            with self.subTest(name):
                file = self.write(list(hard_workloads.cluster(name, 60, 100, seed=1)))
                one = self.result("simulate", file)
                self.assertGreaterEqual(len(one["placements"]) + len(one["unschedulable"]), 100)
                self.assertEqual(bool(one["preempted"]), name in ("preemption", "full"))
                self.assertTrue(one == self.result("simulate", file, "--shards=4"))
                self.assertTrue(one == self.result("simulate", file, f"--shard-peers={peers}"))
                self.assertEqual((self.log.count("is in use"), self.log.count("is lost")), (2, 0))

    def test_two_large_shards_in_one_process_change_no_placement(self):
        for name in ("unique", "mixed"):
            with self.subTest(name):
                file = self.write(list(workloads.cluster(name, 7000, 400)))
                one = self.result("simulate", file)
                self.assertEqual(len(one["placements"]), 400)
                self.assertTrue(one == self.result("simulate", file, "--shards=2"))

    def test_shard_processes_compare_the_numbers_of_taints(self):
        nodes = [node(value) | {"spec": {"taints": [{"key": "sla", "value": value, "effect": "NoSchedule"}]}}
                 for value in ("800", "900", "950")]
        pods = [pod(name.lower(), tolerations=[{"key": "sla", "operator": name, "value": "900"}]) for name in ("Gt", "Lt")]
        placed = self.placed([*nodes, *pods], f"--shard-peers={self.start_shard()[1]}")
        self.assertEqual(placed, {"gt": "950", "lt": "800"})

    def test_the_seed_settles_ties(self):
        cluster = [*(node(f"n{i}") for i in range(30)), pod("one")]
        self.assertGreater(len({self.placed(cluster, f"--seed={seed}")["one"] for seed in range(5)}), 1)

    def test_beyond_loopback_needs_certificates(self):
        for arguments in (["shard", "--listen=0.0.0.0:1"], ["shard", "--listen=:1"]):
            run = berth(*arguments)
            self.assertEqual(run.returncode, 2)
            self.assertIn("beyond loopback", run.stderr)

    def identity(self, name: str, signer: str, trusts: str = "ca") -> list:
        certificate(self.dir, name, signer=signer)
        return ["--peer-cert", self.dir / f"{name}.crt", "--peer-key", self.dir / f"{name}.key",
                "--peer-ca", self.dir / f"{trusts}.crt"]

    def is_served(self, address: str, *flags) -> bool:
        self.assertEqual(self.placed([node("only"), pod("one")], f"--shard-peers={address}", *flags), {"one": "only"})
        return "is in use" in self.log and "is lost" not in self.log

    def test_only_peers_of_the_same_authority_are_served(self):
        certificate(self.dir, "ca", "/CN=ca")
        certificate(self.dir, "other", "/CN=other")
        _, address = self.start_shard(*self.identity("shard", "ca"))
        self.assertFalse(self.is_served(address))
        self.assertFalse(self.is_served(address, *self.identity("stranger", "other")))
        self.assertFalse(self.is_served(address, *self.identity("doubter", "ca", trusts="other")))
        self.assertTrue(self.is_served(address, *self.identity("friend", "ca")))

    def test_a_shard_outlives_nonsense(self):
        process, address = self.start_shard()
        rng = random.Random(1)
        for size in (0, 1, 31, 32, 33, 4096, 100_000) * 5:
            with socket.create_connection(("127.0.0.1", int(address.split(":")[1]))) as connection:
                try:
                    connection.sendall(rng.randbytes(size))
                except ConnectionError:
                    pass
        self.assertTrue(self.is_served(address))
        self.assertIsNone(process.poll())


if __name__ == "__main__":
    main(needs_cluster=False)
