"""Replicas and shard processes as real processes, under kills, freezes and wiped disks."""

import random
import shutil
import signal
import time
from collections import Counter

from controlplane import free_port, program, wait_for
from harness import PATIENT_LEASE, QUICK_LEASE, ClusterTest, berth, main, node, pod, policy, unit
from proxy import Proxy

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"


class FailoverTest(ClusterTest):
    def replica(self, data: str, *flags, **options):
        return self.start(*QUICK_LEASE, f"--peer-listen=127.0.0.1:{free_port()}", *flags, data=data, **options)

    def holder(self) -> str:
        return (self.find(LEASE) or {"spec": {}})["spec"].get("holderIdentity", "")

    def frozen_leader(self, warm: bool):
        """The leader grants the node to four pods and freezes; its successor gives the room to four others."""
        proxy = Proxy(self.plane)
        held, release = proxy.hold_bindings()
        self.addCleanup(release.set)
        self.create(node("only-1", "4"))
        leader = self.replica("leader", *PATIENT_LEASE, kubeconfig=proxy.kubeconfig)
        leader.says("scheduling, after")
        if warm:
            successor = self.replica("successor", *PATIENT_LEASE)
            successor.says("following the leader")
        self.create(*(pod(f"early-{i}", 1000) for i in range(4)))
        wait_for(lambda: len(held) == 4, "held Bindings")
        time.sleep(0.5)
        leader.signal(signal.SIGSTOP)
        self.create(*(pod(f"late-{i}", 1000, priorityClassName="system-cluster-critical") for i in range(4)))
        if not warm:
            successor = self.replica("successor", *PATIENT_LEASE)
        successor.says("with the whole ledger and 4 open grants" if warm else "fencing the pods that the Lease names")
        self.eventually(self.split, {"only": 4, "pending": 4})
        fenced = {p["metadata"]["name"][:4] for p in self.plane.pods() if "berth.scheduling/fence" in str(p["metadata"])}
        self.assertEqual(fenced, {"earl"})
        release.set()
        self.eventually(lambda: proxy.statuses("POST", "/binding"), [409] * 4)
        leader.signal(signal.SIGCONT)
        self.assertEqual(leader.popen.wait(30), 1)
        self.assertEqual(self.split(), {"only": 4, "pending": 4})

    def test_a_frozen_leaders_bindings_fail_after_a_warm_successor(self):
        self.frozen_leader(warm=True)

    def test_a_frozen_leaders_bindings_fail_after_a_new_successor(self):
        self.frozen_leader(warm=False)

    def test_kube_scheduler_and_berth_take_over_from_each_other(self):
        self.create(node("only"), pod("first"))
        ours = self.replica("one")
        self.node_of("first")
        theirs = self.spawn(
            program("kube-scheduler"), f"--kubeconfig={self.plane.kubeconfig}", "--secure-port=0", *QUICK_LEASE
        )
        theirs.says("attempting to acquire")
        identity = self.holder()
        time.sleep(5)
        self.assertEqual(self.holder(), identity)
        ours.popen.terminate()
        self.assertEqual(ours.popen.wait(30), 0)
        self.assertNotEqual(self.holder(), identity)
        self.create(pod("second"))
        self.node_of("second")
        again = self.replica("one")
        again.says("contending")
        time.sleep(5)
        self.assertNotIn("taking over", again.log())
        theirs.kill()
        self.create(pod("third"))
        self.node_of("third")
        self.assertEqual(self.find(LEASE)["spec"]["leaseTransitions"], 2)

    def test_a_leader_whose_lease_is_deleted_stops(self):
        leader = self.replica("one")
        leader.says("scheduling, after")
        self.plane.call("DELETE", LEASE)
        self.assertEqual(leader.popen.wait(30), 1)
        self.assertIn("the Lease was deleted", leader.log())

    def test_shards_die_freeze_and_return(self):
        (first, one), (second, two) = self.start_shard(), self.start_shard()
        self.create(*(node(f"n{i}-x", "2") for i in range(6)))
        scheduler = self.start(f"--shard-peers={one},{two}")

        def fill(wave: int):
            self.create(*(pod(f"pod-{wave}-{i}", 500) for i in range(6)))
            self.eventually(self.split, {f"n{i}": wave for i in range(6)})

        fill(1)
        first.kill()
        fill(2)
        second.send_signal(signal.SIGSTOP)
        fill(3)
        scheduler.says(f"shard {two} is lost")
        second.send_signal(signal.SIGCONT)
        self.start_shard(port=int(one.split(":")[1]))
        self.eventually(
            lambda: [scheduler.log().count(f"shard {each} is in use") >= 2 for each in (one, two)], [True, True]
        )
        fill(4)

    def test_parallel_replicas_and_shards_under_faults_end_at_the_caps(self):
        caps = {"od": 30, "spot": 200}
        self.create(*(node(f"{pool}-{i}", "4", pool=pool) for pool in ("od", "spot", "batch") for i in range(8)))
        self.create(policy(unit("od", 2, maxCount=30), unit("spot", 1, maxCount=200)))
        shards = [self.start_shard() for _ in range(2)]
        flags = ["--parallel", "--shard-peers=" + ",".join(address for _, address in shards)]
        replicas = {name: self.replica(name, *flags, qps=40) for name in "abc"}
        rng = random.Random(5)

        def running() -> dict:
            """On a busy machine a leader can miss its renew deadline. It is then restarted, as a kubelet would."""
            for name, each in replicas.items():
                if each.popen.poll() is not None:
                    self.assertEqual(each.popen.returncode, 1, each.log())
                    self.assertIn("stopping: the Lease", each.log())
                    print(f"{name} lost the Lease")
                    replicas[name] = self.replica(name, *flags, qps=40)
            return replicas

        def leader() -> str:
            return wait_for(
                lambda: next((name for name, each in running().items() if "scheduling, after" in each.log()), None),
                "leader",
            )

        def differences() -> list[str]:
            verify = ["ledger", "verify", "--kubeconfig", self.plane.kubeconfig, "--data-dir"]
            return [name for name in running() if berth(*verify, self.dir / name).returncode != 0]

        for wave, fault in enumerate(["kill", "freeze", "wipe", "shard", "freeze", "kill"]):
            name = leader()
            self.create(*(pod(f"web-{wave}-{i}") for i in range(45)),
                        *(pod(f"batch-{wave}-{i}", 500, "batch", nodeSelector={"pool": "batch"}) for i in range(15)))
            time.sleep(rng.random() * 0.2)
            if fault == "shard":
                shards[0][0].kill()
                shards[1][0].send_signal(signal.SIGSTOP)
                time.sleep(3)
                shards[1][0].send_signal(signal.SIGCONT)
                continue
            before = self.holder()
            replicas[name].signal(signal.SIGSTOP if fault == "freeze" else signal.SIGKILL)
            wait_for(lambda: self.holder() != before, "successor")
            replicas[name].signal(signal.SIGCONT)
            replicas[name].popen.wait(30)
            if fault == "wipe":
                shutil.rmtree(self.dir / name)
            replicas[name] = self.replica(name, *flags, qps=40)
        self.eventually(lambda: running() and self.split(), caps | {"batch": 64, "pending": 66}, 90)
        used = Counter()
        for each in self.plane.pods("fieldSelector=spec.nodeName!%3D"):
            used[each["spec"]["nodeName"]] += int(each["spec"]["containers"][0]["resources"]["requests"]["cpu"][:-1])
        self.assertLessEqual(max(used.values()), 4000)
        self.eventually(differences, [])


if __name__ == "__main__":
    main()
