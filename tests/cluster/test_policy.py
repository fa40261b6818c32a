"""ResourcePolicy with the real workload controllers."""

import json
import random
import time
from collections import Counter
from datetime import datetime

from controlplane import ApiError, path_of, wait_for
from devices import API, GPU, MODELS, VERSIONS, claim, device_class, exactly, gpu, pool, using, wanted
from harness import COST, ClusterTest, berth, controller, main, node, pod, policy, unit


def pools():
    return [node(f"{name}-{zone}", zone=zone, pool=name) for name in ("od", "spot") for zone in "abc"]


class PolicyTest(ClusterTest):
    controllers = ["deployment", "replicaset"]

    def patch(self, obj: dict, **spec) -> None:
        self.plane.call("PATCH", path_of(obj), {"spec": spec})

    def costs(self) -> dict[str, str | None]:
        return {each["metadata"]["name"]: each["metadata"].get("annotations", {}).get(COST) for each in self.plane.pods()}

    def all_ready(self) -> bool:
        return all(each["status"]["phase"] == "Running" for each in self.plane.pods())

    def test_the_split_holds_through_replacement_rollout_and_scale_down(self):
        web = controller("Deployment", pod("web"), replicas=10)
        rule = policy(unit("od", 10, maxCount=3), unit("spot", 5), matchLabelKeys=["pod-template-hash"])
        self.create(*pools(), rule)
        self.start()
        self.run_kubelets()
        self.create(web)
        self.eventually(self.split, {"od": 3, "spot": 7})
        self.eventually(lambda: "od 3/3, spot 7" in self.kubectl("get", "resourcepolicies"), True)

        # Even a deletion without a grace period takes two writes, and a replacement made between them would find the
        # unit still full. A pod that fails leaves in one write.
        wait_for(self.all_ready, "ready pods")
        lost = next(each for each in self.plane.pods() if each["spec"]["nodeName"].startswith("od"))
        self.plane.call("PATCH", path_of(lost) + "/status", {"status": {"phase": "Failed"}})
        self.plane.remove(lost)
        self.eventually(self.split, {"od": 3, "spot": 7})

        self.patch(web, template={"metadata": {"annotations": {"revision": "2"}}})
        self.eventually(lambda: [each["metadata"].get("annotations", {}).get("revision") for each in self.plane.pods()],
                        ["2"] * 10)
        self.eventually(self.split, {"od": 3, "spot": 7})

        wait_for(self.all_ready, "ready pods")
        self.patch(web, replicas=4)
        self.eventually(self.split, {"od": 3, "spot": 1})
        self.assert_ledger_is_clean()
        shown = json.loads(berth("ledger", "show", "--data-dir", self.dir / "data", "-o", "json").stdout)
        pods = {each["key"].split()[-1]: each["bound"] for each in shown["tallies"] if " pods " in each["key"]}
        self.assertEqual(pods, {"od": 3, "spot": 1})

    def test_a_node_that_is_deleted_and_registered_again_takes_no_unit_past_its_cap(self):
        gone = node("od-1", pool="od")
        self.create(gone, policy(unit("od", 1, maxCount=2)), pod("one"), pod("two"))
        leader = self.start()
        self.eventually(self.split, {"od": 2})
        self.find("/api/v1/nodes/od-1", "DELETE")
        self.create(node("od-2", pool="od"))
        for turn, data in enumerate([None, "data", "empty"]):
            if data:
                leader.kill()
                leader = self.start(data=data)
            self.create(pod(f"more-{turn}"))
            self.assertRegex(self.why_pending(f"more-{turn}"), "its cap|its limit")
        self.create(gone)
        self.find("/api/v1/namespaces/default/pods/one?gracePeriodSeconds=0", "DELETE")
        self.eventually(self.split, {"od": 2, "pending": 2})
        self.assert_ledger_is_clean("empty")

    def test_a_cap_on_devices_holds_through_a_restart(self):
        def user(name: str, count: int | str) -> list[dict]:
            own = claim(name, "default", exactly(gpu=wanted(GPU, count)))
            return [own, using(pod(name), [own])]

        self.addCleanup(self.find, f"/apis/{API}/resourceslices", "DELETE")
        self.create(*pools(), device_class(GPU), policy(
            unit("od", 10, maxResources={f"deviceclass.resource.kubernetes.io/{GPU}": 7}), unit("spot", 5)))
        for name, count in (("od-a", 8), ("od-b", 3), ("od-c", 8), ("spot-a", 8)):
            self.create(*pool(GPU, name, [[gpu(i, MODELS[0], VERSIONS[0]) for i in range(count)]]))
        first = self.start()
        self.create(*user("whole", "All"))
        self.assertEqual(self.node_of("whole"), "od-b")
        first.kill()
        self.create(*(each for i in range(4) for each in user(f"pair-{i}", 2)))
        self.start()
        self.eventually(self.split, {"od": 3, "spot": 2})
        self.assert_ledger_is_clean()

    def test_scale_down_keeps_zones_level(self):
        web = controller("Deployment", pod("web"), replicas=12)
        self.create(*(node(f"{zone}-{i}", zone=zone, pool="spot") for zone in "abc" for i in range(2)))
        self.create(policy(unit("spot", 1)))
        self.start()
        self.create(web)
        self.eventually(self.split, {"a": 4, "b": 4, "c": 4})
        self.patch(web, replicas=6)
        self.eventually(self.split, {"a": 2, "b": 2, "c": 2})

    def test_waiting_pods_wake_at_once(self):
        rule = policy(unit("od", 1, maxCount=1))
        self.create(node("od-1", "1", pool="od"), node("bare-1"), rule, pod("first", 400))
        self.start()
        self.node_of("first")
        self.create(pod("second", 400))
        self.why_pending("second", "unit od of ResourcePolicy web which is at its cap (1 of 1 pods)")
        self.patch(rule, units=[unit("od", 1, maxCount=3)])
        self.assertEqual(self.node_of("second"), "od-1")

        self.create(pod("third", 400))
        self.why_pending("third", "outside every unit")
        self.plane.call("PATCH", "/api/v1/nodes/bare-1", {"metadata": {"labels": {"pool": "od"}}})
        self.assertEqual(self.node_of("third"), "bare-1")

        self.create(pod("fourth", 400))
        self.why_pending("fourth", "3 of 3 pods")
        self.plane.remove(rule)
        self.assertEqual(self.node_of("fourth"), "bare-1")
        self.eventually(lambda: set(self.costs().values()), {None})

    def test_a_lowered_cap_deletes_nothing_and_changes_who_goes_first(self):
        web = controller("Deployment", pod("web"), replicas=6)
        rule = policy(unit("od", 10, maxCount=3), unit("spot", 5))
        self.create(*pools(), rule)
        self.start()
        self.create(web)
        self.eventually(self.split, {"od": 3, "spot": 3})
        before = self.costs()
        self.patch(rule, units=[unit("od", 10, maxCount=1), unit("spot", 5)])
        self.eventually(lambda: sum(int(cost) < 0 for cost in self.costs().values()), 2)
        self.eventually(lambda: [c["type"] for c in self.find(path_of(rule))["status"]["conditions"]
                                 if c["status"] == "True"], ["UnitsAboveCap"])
        self.assertEqual(self.costs().keys(), before.keys())

        def versions():
            return [each["metadata"]["resourceVersion"] for each in self.plane.pods()]

        time.sleep(1)
        quiet = versions()
        self.processes[0].kill()
        self.start().says("scheduling, after 0 corrections")
        time.sleep(1.5)
        self.assertEqual(versions(), quiet)
        self.patch(web, replicas=4)
        self.eventually(self.split, {"od": 1, "spot": 3})

    def test_a_cost_that_someone_else_set_stays(self):
        theirs = pod("theirs")
        theirs["metadata"]["annotations"] = {COST: "77"}
        rule = policy(unit("od", 1))
        self.create(*pools(), rule, theirs, pod("ours"))
        self.start()
        self.eventually(self.split, {"od": 2})
        self.assertEqual((self.costs()["theirs"], bool(self.costs()["ours"])), ("77", True))
        self.plane.remove(rule)
        self.eventually(self.costs, {"theirs": "77", "ours": None})

    def test_fallback_after(self):
        self.create(node("spot-1", pool="spot"), policy(unit("od", 10, fallbackAfter="6s"), unit("spot", 5)))
        first = self.start()
        self.create(pod("lucky", 1000))
        self.why_pending("lucky", "which the pod waits for until")
        self.create(node("od-1", "1", pool="od"))
        self.assertEqual(self.node_of("lucky"), "od-1")

        self.create(pod("late", 1000))
        self.why_pending("late", "waits for")
        first.kill()
        self.start()
        self.assertEqual(self.node_of("late"), "spot-1")
        created = datetime.fromisoformat(self.get("late")["metadata"]["creationTimestamp"])
        self.assertGreaterEqual(time.time(), created.timestamp() + 6)

    def test_the_crd_and_simulate_refuse_the_same_mistakes(self):
        mistakes = [policy(unit("a", 1), unit("a", 2)), policy(unit("a", -1)), policy(unit("a", 1, maxCount=-1)),
                    policy(unit("a", 1), strategy="sometimes"), policy(), policy({"name": "a"}), policy(unit("a" * 64, 1)),
                    policy(unit("a", 1, fallbackAfter="soon")), policy(unit("a", 1, maxResources={"cpu": "-1"})),
                    policy(unit("a", 1, maxResources={"cpu": -1})), policy(unit("a", 1), podSelector=None),
                    policy(unit("a", 1), podSelector={"matchExpressions": [{"key": "a", "operator": "In"}]})]
        for mistake in mistakes:
            with self.subTest(mistake["spec"]):
                self.assertRaises(ApiError, self.plane.create, mistake)
                self.assertEqual(berth("simulate", "-f", self.write([mistake])).returncode, 2)

    def test_a_ledger_that_is_in_use_or_damaged(self):
        self.create(*pools(), policy(unit("od", 1, maxCount=2), unit("spot", 0)), pod("one"), pod("two"))
        first = self.start()
        self.eventually(self.split, {"od": 2})
        second = self.start()
        self.assertEqual(second.popen.wait(30), 1)
        self.assertIn("another Berth process is using it", second.log())
        first.kill()
        (self.dir / "data/ledger/CURRENT").write_text("scribble")
        self.create(pod("three"))
        self.start().says("ledger was damaged")
        self.eventually(self.split, {"od": 2, "spot": 1})
        self.assertEqual((self.dir / "data/ledger.damaged-1/CURRENT").read_text(), "scribble")
        self.assert_ledger_is_clean()

    def test_verify_finds_and_a_restart_corrects_what_changed_meanwhile(self):
        self.create(*pools(), policy(unit("od", 1)), pod("one"))
        first = self.start()
        self.node_of("one")
        first.popen.terminate()
        self.assertEqual(first.popen.wait(30), 0)
        self.create(pod("unseen", nodeName="od-a"))
        run = berth("ledger", "verify", "--data-dir", self.dir / "data", "--kubeconfig", self.plane.kubeconfig)
        self.assertEqual(run.returncode, 1)
        self.assertIn("default/unseen", run.stdout)
        self.start().says('ledger corrected: pod default/unseen is in the cluster but not in the ledger')
        self.assert_ledger_is_clean()

    def test_fifty_kills_during_a_burst_never_pass_a_cap(self):
        caps = {"od": 40, "reserved": 150, "spot": 300}
        self.create(*(node(f"{pool}-{i}", pool=pool) for pool in caps for i in range(3)))
        self.create(policy(*(unit(pool, 9 - i, maxCount=cap) for i, (pool, cap) in enumerate(caps.items()))))
        rng = random.Random(4)
        for kill in range(50):
            self.create(*(pod(f"pod-{kill}-{i}") for i in range(12)))
            scheduler = self.start(qps=300)
            scheduler.says(rng.choice(["taking over", "scheduling, after", "scheduling, after", "scheduling, after"]))
            time.sleep(rng.random() * 0.03)
            scheduler.kill()
            self.assertEqual(+(Counter(self.split()) - Counter(caps | {"pending": 600})), {}, f"after kill {kill}")
        self.assertTrue(any("0 open grants" not in each.log() for each in self.processes), "no kill left a grant open")
        self.start()
        self.eventually(self.split, caps | {"pending": 110})
        self.assert_ledger_is_clean()


class LargeClusterTest(ClusterTest):
    def empty_cluster(self):
        """The control plane goes with this one test."""

    def test_five_on_demand_nodes_among_five_thousand_fill_first(self):
        self.create(*(node(f"od-{i}", "4", pool="od") if i % 1000 == 7 else node(f"spot-{i}", pool="spot")
                      for i in range(5000)))
        spot = {"weight": 100, "preference": {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["spot"]}]}}
        likes_spot = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [spot]}}
        self.create(policy(unit("od", 10), unit("spot", 5)), *(pod(f"a-{i}", 1000, affinity=likes_spot) for i in range(20)))
        self.start()
        self.eventually(self.split, {"od": 20})
        self.create(*(pod(f"b-{i}", 1000, affinity=likes_spot) for i in range(5)))
        self.eventually(self.split, {"od": 20, "spot": 5})


if __name__ == "__main__":
    main()
