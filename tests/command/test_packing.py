"""Fragmentation, Defragmentation and Consolidation in `simulate` and `capacity`."""

import json
import random
from collections import Counter

import gangs
from cases import manifest
from device_workloads import partition, partitioned_pool, share_of, shared_gpu
from devices import API, GPU, claim, device_class, exactly, pool, using, wanted
from extender import Extender
from harness import ROOT, berth, config, controller, main, node, pod, policy, unit
from manifests import HIGH, PlanningTest, budget, changed, namespaced, running
from queues import queue
from scattered import READY, loaded, profile, settled
from workloads import HOST, ZONE, one_per_host

PACKING = ["--config", ROOT / "examples/pack-gpus.yaml", "--kubernetes-version", "1.36"]
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
PRICE = "berth.scheduling/price"


def annotated(objects: list[dict], annotations: dict, host: str | None = None) -> list[dict]:
    return [changed(each, "metadata.annotations", annotations)
            if each["kind"] == "Pod" and host in (None, each["spec"]["nodeName"]) else each for each in objects]


def with_a_gpu(objects: list[dict]) -> list[dict]:
    return [changed(each, "spec.template." * (each["kind"] != "Pod") + "spec.containers.0.resources.limits", {gangs.GPU: 1})
            for each in objects]


def claiming(name: str, request: dict) -> list[dict]:
    own = claim(name, "default", exactly(gpu=request))
    return [own, using(pod(name), [own])]


class ScoreTest(PlanningTest):
    def devices(self, objects: list[dict]) -> dict[str, str]:
        result = self.simulate([device_class(GPU), *objects], *PACKING)
        self.assertEqual(result["unschedulable"], [])
        return {each["pod"].removeprefix("default/"): each["devices"].rsplit("/", 1)[1] for each in result["placements"]}

    def test_a_share_goes_to_the_gpu_whose_rest_stays_usable(self):
        # The first GPU with room would take c, and then d would fit on neither.
        shares = {"a": "30Gi", "b": "60Gi", "c": "20Gi", "d": "50Gi"}
        objects = [node("n"), *pool(GPU, "n", [[shared_gpu("n", i) for i in range(2)]]),
                   *(each for name, size in shares.items() for each in claiming(name, share_of(size)))]
        self.assertEqual(self.devices(objects), {"a": "gpu-0", "b": "gpu-1", "c": "gpu-1", "d": "gpu-0"})
        self.assertEqual(len(self.simulate([device_class(GPU), *objects], *PACKING[2:])["unschedulable"]), 1)

    def test_a_partition_leaves_room_for_the_larger_ones(self):
        objects = [node("n"), *partitioned_pool("n", 1), *claiming("small", partition("2g")),
                   *claiming("large", partition("4g"))]
        self.assertEqual(self.devices(objects), {"small": "gpu-0-2g-4", "large": "gpu-0-4g-0"})

    def test_a_scarce_model_is_left_to_the_pods_that_need_it(self):
        nodes = [gangs.gpu_node(f"n{i}", 2, model="new" if i == 2 else "old") for i in range(5)]
        pods = [*(gangs.gpu_pod(f"any-{i}", "any", 1) for i in range(8)),
                *(gangs.gpu_pod(f"picky-{i}", "picky", 1, nodeSelector={"model": "new"}) for i in range(2))]
        self.assertEqual(len(self.placed([*nodes, *pods], *PACKING)), 10)

    def test_a_node_stays_whole_for_one_large_pod_among_many_kinds_of_small_ones(self):
        small = [changed(gangs.gpu_pod(f"small-{i}", "small", 1), "spec.containers.0.resources.requests",
                         {"cpu": f"{i + 1}m"}) for i in range(248)]
        nodes = [gangs.gpu_node(f"n{i}") for i in range(32)]
        placed = self.placed([*nodes, *small, gangs.gpu_pod("large", "large")], *PACKING)
        self.assertEqual(list(placed), [*(f"small-{i}" for i in range(248)), "large"])

    def test_the_only_large_node_is_left_to_the_pod_that_needs_it(self):
        def with_cores(made: dict, cores: int) -> dict:
            return changed(made, "spec.containers.0.resources.requests", {"cpu": cores})

        nodes = [changed(gangs.gpu_node("large"), "status.allocatable.cpu", 128),
                 *(gangs.gpu_node(f"n{i}") for i in range(15))]
        small = [with_cores(gangs.gpu_pod(f"small-{i}", "small", 1), 9) for i in range(96)]
        placed = self.placed([*nodes, *small, with_cores(gangs.gpu_pod("train", "train"), 120)], *PACKING)
        self.assertEqual((len(placed), placed["train"]), (97, "large"))

    def test_ties_pack_and_plain_pods_keep_off_the_gpus_cores(self):
        nodes = [*(node(f"cpu-{i}") for i in range(4)), gangs.gpu_node("gpu")]
        placed = self.placed([*nodes, *(pod(f"p{i}", 10) for i in range(20)), gangs.gpu_pod("train", "train")], *PACKING)
        self.assertEqual(sorted(Counter(placed.values()).values()), [1, 20])

    def test_the_shards_choose_as_scoring_every_node_does(self):
        rng = random.Random(1)
        objects = [*(gangs.gpu_node(f"n{i}", rng.choice((2, 4, 8))) for i in range(12)),
                   *(gangs.gpu_pod(f"p{i}", "job", rng.choice((0, 1, 1, 2, 4))) for i in range(12))]
        placed = self.placed(objects, *PACKING)
        for index, each in enumerate(objects[12:], 12):
            name = each["metadata"]["name"]
            explained = berth("explain", name, "-f", self.write(objects), *PACKING)
            self.assertIn(placed[name], explained.stdout.split("\n\n")[0], explained.stdout + explained.stderr)
            objects[index] = changed(each, "spec.nodeName", placed[name])


class MovesTest(PlanningTest):
    goal = ""

    def run_goal(self, objects: list[dict], *flags, others: tuple = (), **args) -> dict:
        """No plan may fail, and no pod may be moved twice."""
        result = self.result("simulate", objects, *flags, profiles=profile(self.goal, *others, **args))
        self.assertEqual([each for each in result.get("plans", []) if each["result"] not in ("gained", "dry-run")], [])
        known = {"default/" + each["metadata"]["name"] for each in objects}
        self.assertLessEqual({each["pod"] for each in result.get("moves", [])}, known)
        self.kept = {each["node"]: each["reason"] for each in result.get("keptFrom" + self.goal, [])}
        self.pending = len(result["unschedulable"])
        self.in_use = sum(each["nodesInUse"] for each in result["pools"])
        return result

    def moves(self, objects: list[dict], *flags, **args) -> list[tuple[str, str]]:
        return [(each["fromNode"], each["toNode"]) for each in self.run_goal(objects, *flags, **args).get("moves", [])]


class ConsolidationTest(MovesTest):
    goal = "Consolidation"

    def test_ten_thin_nodes_become_two_although_the_profile_spreads(self):
        moves = self.moves(loaded(*[[1]] * 10))
        self.assertEqual((len(moves), self.in_use), (8, 2))
        self.assertFalse({source for source, _ in moves} & {target for _, target in moves})

    def test_of_two_nodes_the_one_with_fewer_pods_is_emptied(self):
        self.assertEqual(self.moves(loaded([1, 1, 1], [4], [4, 4])), [("n1", "n0")])

    def test_no_pod_goes_to_a_node_that_is_next_to_be_emptied(self):
        # The fullest node is n1. With a third pod it would stay, and n2's three would have to move in place of its two.
        objects = [*loaded([1], [2, 2], [1]), *settled("tiny", 0.25, ["n2"] * 2)]
        for others in ((), ("Fragmentation",)):
            self.assertEqual(self.moves(objects, others=others), [("n0", "n2"), ("n1", "n2"), ("n1", "n2")])

    def test_a_pod_moves_to_an_emptier_node_if_that_frees_its_own(self):
        objects = [*loaded([4], [1], [4, 4]), pod("bare", nodeName="n1")]
        self.assertEqual(self.moves(objects), [("n0", "n1")])

    def test_a_pod_does_not_move_to_an_empty_node_like_its_own(self):
        self.assertEqual(self.moves(loaded([5], [5], [], [])), [])

    def test_a_second_run_moves_nothing(self):
        for seed in range(5):
            rng = random.Random(seed)
            loads = [rng.choices((1, 2, 3), k=rng.randint(1, 2)) for _ in range(9)]
            for each in (moves := self.run_goal(loaded(*loads))["moves"]):
                size = int(each["pod"].removeprefix("default/size")[0])
                loads[int(each["fromNode"][1:])].remove(size)
                loads[int(each["toNode"][1:])].append(size)
            self.assertEqual(sum(map(bool, loads)), 9 - len({each["fromNode"] for each in moves}))
            self.assertEqual(self.moves(loaded(*loads)), [], seed)

    def test_a_nearly_full_node_is_not_worth_its_evictions(self):
        objects = [*loaded([1] * 7, [], []), *(pod(f"bare-{i}", 4000, nodeName=f"n{i}") for i in (1, 2))]
        self.assertEqual((len(self.moves(objects)), len(self.moves(objects, maxUtilization=90))), (0, 7))
        self.assertEqual(self.moves(objects, maxUtilization=90, maxMovesPerPlan=6), [])

    def test_an_only_replica_stays_unless_it_opts_in(self):
        objects = loaded([1], [2, 2])
        self.assertEqual(self.moves(objects, maxUtilization=20), [])
        self.assertIn("size1-abc-0 is its workload's only replica", self.kept["n0"])
        self.assertEqual(self.moves(annotated(objects, {SAFE: "true"}), maxUtilization=20), [("n0", "n1")])

    def test_a_pod_that_must_stay_is_named_and_another_node_is_emptied(self):
        objects = [*loaded([1], [1] * 5), *settled("db", 0.1, ["n0", "n0"])]
        self.assertEqual(self.moves(objects), [("n0", "n1")] * 3)
        for kept, reason in (([*objects, budget("db", maxUnavailable=0)], "db-abc-0 is kept by budget default/web"),
                             (annotated(objects, {"karpenter.sh/do-not-disrupt": "true"}, "n0"), "do-not-disrupt"),
                             (annotated(objects, {SAFE: "false"}, "n0"), SAFE),
                             ([*objects, pod("bare", nodeName="n0")], "default/bare has no controller")):
            self.assertEqual(self.moves(kept), [("n1", "n0")] * 5, reason)
            self.assertEqual(self.moves(kept, maxUtilization=20), [])
            self.assertIn(reason, self.kept["n0"])

    def test_a_node_is_not_emptied_for_a_pending_pod_to_take(self):
        self.assertEqual(self.moves([*loaded([1], [1]), pod("large", 8000, "large")]), [])
        self.assertEqual(self.kept["n0"], "the pending pod default/large would take it")
        self.assertEqual(self.moves([*loaded([1], [1]), pod("huge", 9000, "huge")]), [("n0", "n1")])

    def test_a_node_is_not_emptied_for_a_pending_gang_to_take(self):
        members = [gangs.join(pod(f"train-{i}", 8000, "train"), "train") for i in range(2)]
        self.assertEqual(self.moves([*loaded([1], [1], []), gangs.group("train", 2), *members]), [])
        self.assertIn("would take it", self.kept["n0"])

    def test_a_pod_stays_if_its_replacement_would_not_be_like_it(self):
        cluster = [node("n0", "8"), node("n1", "8"), pod("bare", 4000, "bare", nodeName="n1")]
        stateful, *replicas = running(controller("StatefulSet", pod("db", 1000, "db"), replicas=2), "n0", "n1")
        replicas = [changed(changed(each | {"status": READY}, "metadata.labels.controller-revision-hash", "db-1"),
                            "metadata.creationTimestamp", "2020-01-01T00:00:00Z") for each in replicas]
        stateful = changed(stateful, "spec.updateStrategy", {"type": "OnDelete"})
        self.assertEqual(len(self.moves([*cluster, stateful | {"status": {"updateRevision": "db-1"}}, *replicas])), 1)
        claims = [{"name": "gpu", "resourceClaimTemplateName": "gone"}]
        for reason, objects in {"names its node": settled("web", 1, ["n0", "n0"], nodeName="n0"),
                                "part of a rollout": [stateful | {"status": {"updateRevision": "db-2"}}, *replicas],
                                "lost its ResourceClaimTemplate": settled("web", 1, ["n0", "n1"], resourceClaims=claims),
                                }.items():
            self.assertEqual(self.moves([*cluster, *objects]), [])
            self.assertIn(reason, self.kept["n0"])

    def test_two_plans_do_not_send_pods_that_repel_each_other_to_one_node(self):
        nodes = [*(node(f"n{i}", "8") for i in range(3)), changed(node("far", "64"), "spec.unschedulable", True)]
        self.moves([*nodes, pod("bare", 3000, "bare", nodeName="n2"), *settled("one", 1, ["n0", "far"]),
                    *settled("web", .5, ["n0", "far"]), *settled("api", 2, ["n1", "far"], affinity=one_per_host("web"))])
        self.assertEqual(self.in_use, 3)

    def test_a_pod_that_an_extender_filters_stays(self):
        with Extender(filter=lambda request: {"NodeNames": ["n0"]}) as server:
            extenders = [{"urlPrefix": server.url, "filterVerb": "filter", "nodeCacheCapable": True}]
            result = self.result("simulate", loaded([1], [1]), profiles=profile(self.goal), extenders=extenders)
        self.assertNotIn("moves", result)
        self.assertIn("extender", result["keptFromConsolidation"][0]["reason"])

    def test_moves_are_planned_with_the_score_that_places_pods(self):
        # The fuller node is the planner's first choice, but there the pod would break up the last pair of GPUs.
        nodes = [gangs.gpu_node("source", 1), gangs.gpu_node("fuller", 8), gangs.gpu_node("odd", 2)]
        objects = [*nodes, *with_a_gpu(settled("infer", 1, ["source", "odd"])),
                   *(gangs.gpu_pod(f"pair-{i}", "pair", 2, nodeName="fuller") for i in range(3)),
                   pod("bare", nodeName="odd")]
        self.assertEqual(self.moves(objects, maxUtilization=100), [("source", "fuller")])
        self.assertEqual(self.moves(objects, others=["Fragmentation"], maxUtilization=100), [("source", "odd")])

    def test_a_gang_is_not_broken(self):
        members = [gangs.join(each, "train") if each["kind"] == "Pod" else each for each in loaded([1], [1])]
        self.assertEqual(self.moves([gangs.group("train", 2), *members]), [])
        self.assertIn("gang", self.kept["n0"])

    def test_a_node_that_an_autoscaler_has_picked_is_left_alone(self):
        first, *rest = loaded([1], [1])
        taint = {"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}
        self.assertEqual(self.moves([first | {"spec": {"taints": [taint]}}, *rest]), [])

    def test_daemons_stay_and_keep_no_node(self):
        daemons = controller("DaemonSet", pod("agent", app="agent"))
        self.assertEqual(self.moves([*loaded([1], [1]), daemons]), [("n0", "n1")])

    def test_the_dearest_node_goes_first(self):
        def priced(label: str, *values: str) -> list[dict]:
            return [*(node(f"n{i}", "8", **{label: value}) for i, value in enumerate(values)), *loaded([1], [1, 1])[2:]]

        self.assertEqual(self.moves(priced(PRICE, "1", "1")), [("n0", "n1")])
        self.assertEqual(self.moves(priced(PRICE, "1", "3")), [("n1", "n0")] * 2)
        self.assertEqual(self.moves(priced(PRICE, "1", "dear")), [("n0", "n1")])
        typed = priced("node.kubernetes.io/instance-type", "small", "large")
        self.assertEqual(self.moves(typed, prices={"small": 0.1, "large": 0.4}), [("n1", "n0")] * 2)
        answer = self.result("capacity", priced(PRICE, "1", "2.5"), "--removable")
        self.assertEqual((answer["removable"], answer["saved"], answer["notices"]), (["n1"], 2.5, []))
        answer = self.result("capacity", typed, "--removable", profiles=profile(self.goal, prices={"large": 0.4}))
        self.assertEqual((answer["saved"], [each["object"] for each in answer["notices"]]), (0.4, ["Node/n0"]))
        answer = self.result("capacity", priced(PRICE, "-1", "dear"), "--removable")
        self.assertEqual((answer.get("saved"), len(answer["notices"])), (None, 2))

    def test_the_marks_that_guard_a_split_are_not_taken_for_the_owners(self):
        marks = {SAFE: "false", "karpenter.sh/do-not-disrupt": "true"}
        guarded = marks | {"berth.scheduling/guards-node": json.dumps(dict.fromkeys(marks))}
        for annotations, removable in ((marks, []), (guarded, ["n0"])):
            answer = self.result("capacity", annotated(loaded([1], [1]), annotations), "--removable")
            self.assertEqual(answer["removable"], removable)

    def test_a_node_with_a_claimed_volume_of_its_own_stays(self):
        only = {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": ["n0"]}]}]}
        disk = namespaced("PersistentVolume", name="disk", capacity={"storage": "1Gi"}, nodeAffinity={"required": only},
                          claimRef={"namespace": "default", "name": "data"})
        self.assertEqual(self.moves([*loaded([1], [1]), disk]), [("n1", "n0")])
        rest = loaded([1], [1])[1:]
        self.assertEqual(self.moves([node("n0", "8", **{HOST: "other"}), *rest, disk]), [("n1", "n0")])

    def test_capacity_packs_as_the_planner_does(self):
        # Spread by the default profile, the first pod would take the only gap that the second fits.
        objects = [*loaded([2], [4], [4, 1, 1], [4]), *(pod(f"bare-{i}", 0, nodeName=f"n{i}") for i in (2, 3))]
        self.assertEqual(self.result("capacity", objects, "--removable")["removable"], ["n0", "n1"])

    def test_a_split_is_kept(self):
        nodes = [node(name, "8", pool=name[:-2]) for name in ("od-0", "od-1", "spot-0", "spot-1")]
        objects = [*nodes, *settled("web", 1, ["od-0", "od-0", "od-1", "od-1", "spot-0", "spot-1"]),
                   policy(unit("od", 2, maxCount=4), unit("spot", 1))]
        self.assertEqual(sorted(self.moves(objects)), [("od-0", "od-1")] * 2 + [("spot-0", "spot-1")])

    def test_spread_constraints_and_preferences_are_kept(self):
        nodes = [node(f"{zone}{i}", "8", zone) for zone in "ab" for i in range(2)]
        hosts = [each["metadata"]["name"] for each in nodes]
        for mode in ("DoNotSchedule", "ScheduleAnyway"):
            spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": mode,
                      "labelSelector": {"matchLabels": {"app": "web"}}}
            self.assertEqual(self.moves([*nodes, *settled("web", 1, hosts, topologySpreadConstraints=[spread])]),
                             [("a0", "a1"), ("b0", "b1")], mode)
        self.assertEqual(self.moves([*nodes, *settled("web", 1, hosts, affinity=one_per_host("web"))]), [])

    def test_room_is_kept_for_the_loss_of_a_zone(self):
        nodes = [node(f"{zone}{i}", "8", zone) for zone in "abc" for i in range(2)]
        objects = [*nodes, *settled("web", 2, [each["metadata"]["name"] for each in nodes])]
        self.moves(objects)
        self.assertEqual(self.in_use, 2)
        self.moves(objects, keepRoomForLossOf=ZONE)
        self.assertEqual(self.in_use, 4)
        self.assertIn("after the loss of", " ".join(self.kept.values()))
        tainted = [each for zone in "abc" for each in (
            changed(node(zone, "64", zone), "spec.taints", [{"key": "db", "effect": "NoSchedule"}]),
            pod("db-" + zone, 1000, "db", nodeName=zone))]
        self.moves([*objects, *tainted], keepRoomForLossOf=ZONE)
        self.assertEqual(self.in_use, 4 + 3)

    def test_empty_nodes_that_stay_are_a_reserve_for_the_loss_of_a_zone(self):
        objects = [*(node(f"{zone}{i}", "8", zone) for zone in "ab" for i in range(6)), *settled("web", 6, ["a0", "b0"])]
        answer = self.result("capacity", objects, "--removable", profiles=profile(self.goal, keepRoomForLossOf=ZONE))
        self.assertEqual(len(answer["removable"]), 8)

    def test_a_dry_run_reports_all_plans_and_moves_nothing(self):
        result = self.run_goal(loaded(*[[1]] * 10), dryRun=True)
        self.assertEqual((len(result["plans"]), result["moves"], self.in_use), (8, [], 10))
        self.assertEqual(Counter(each["moves"][0]["toNode"] for each in result["plans"]), {"n9": 7, "n8": 1})

    def test_the_text_shows_the_moves_and_their_gain(self):
        run = berth("simulate", "-f", self.write(loaded([1], [1])), "--config", ROOT / "examples/consolidate.yaml")
        self.assertRegex(run.stdout, r"default/size1-abc-0 +n0 +n1 +node n0 is empty")

    def test_nothing_moves_by_default_and_wrong_arguments_are_named(self):
        self.assertNotIn("moves", self.simulate(loaded([1], [1])))
        for args in ({"prices": [1]}, {"prices": {"small": -1}}, {"maxUtilisation": 5}, {"interval": "0s"}):
            file = self.write(config(profiles=profile(self.goal, **args)), "config.json")
            run = berth("simulate", "-f", self.write(loaded([1])), "--config", file)
            self.assertEqual(run.returncode, 2)
            self.assertIn(next(iter(args)), run.stderr)


class DefragmentationTest(MovesTest):
    goal = "Defragmentation"
    CRUMBS = loaded([4, 2, 1], [4, 2], [4, 2, 1])

    def test_a_chain_of_two_moves_makes_room(self):
        self.assertEqual((len(self.moves([*self.CRUMBS, pod("new", 4000, "new")])), self.pending), (2, 0))

    def test_no_pod_moves_in_vain(self):
        frozen = [budget(f"size{size}", f"size{size}", maxUnavailable=0) for size in (1, 2, 4)]
        self.assertEqual((self.moves([*self.CRUMBS, pod("new", 5000, "new")]), self.pending), ([], 1))
        result = self.run_goal([*self.CRUMBS, *frozen, pod("new", 4000, "new")])
        self.assertEqual((result.get("moves", []), self.pending), ([], 1))

    def test_the_fewest_pods_move(self):
        self.assertEqual(self.moves([*loaded([1, 1, 1], [4], [4]), pod("new", 8000, "new")])[1:], [])
        self.assertEqual(self.pending, 0)

    def test_moves_come_before_preemption_and_preemption_still_comes(self):
        urgent = pod("new", 8000, "new", priorityClassName="high")
        self.assertEqual(self.run_goal([HIGH, *loaded([2], [2]), urgent])["preempted"], [])
        self.assertEqual(self.pending, 0)
        self.assertEqual(len(self.run_goal([HIGH, *loaded([5], [5]), urgent])["preempted"]), 1)

    def test_a_gang_gets_its_room_within_one_rack(self):
        nodes = [node(f"{rack}{i}", "8", rack=rack) for rack in "ab" for i in range(2)]
        members = [gangs.join(pod(f"train-{i}", 8000, "train"), "train") for i in range(2)]
        objects = [*nodes, *settled("web", 2, ["a0", "a1", "b0", "b1"]), *members]
        for others in ([], [HIGH]):
            urgent = [changed(each, "spec.priorityClassName", "high") if others and each in members else each
                      for each in objects]
            moves = self.moves([*others, gangs.group("train", 2, within="rack"), *urgent])
            self.assertEqual((len(moves), len({source[0] for source, _ in moves}), self.pending), (2, 1, 0))
        self.assertEqual(self.moves([gangs.group("train", 3), *objects]), [])

    def test_pods_with_claims_move_for_a_pod_with_a_claim(self):
        gpus = [each for name in "ab" for each in (node(name), *pool(GPU, name, [[{"name": "gpu-0"}, {"name": "gpu-1"}]]))]
        template = manifest(API, "ResourceClaimTemplate", "one", "default",
                            spec={"spec": {"devices": exactly(gpu=wanted(GPU))}})
        claims = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
        small = controller("Deployment", pod("small", 8000, resourceClaims=claims), replicas=2)
        result = self.result("simulate", [device_class(GPU), *gpus, template, small], "--apply",
                             self.write(claiming("large", wanted(GPU, 2)), "apply.json"),
                             profiles=profile(self.goal, minAge="0s"))
        self.assertEqual(([each["result"] for each in result["plans"]], len(result["moves"]), result["unschedulable"]),
                         (["gained"], 1, []))

    def test_a_gang_gets_its_room_although_only_one_member_can_have_the_device_that_reaches_every_node(self):
        devices = [device_class(GPU), *pool(GPU, "fabric", [[{"name": "shared"}]], allNodes=True)]
        claims = [claim(f"train-{i}", "default", exactly(gpu=wanted(GPU))) for i in range(2)]
        members = [gangs.join(using(pod(f"train-{i}", 7000, "train"), [claims[i]]), "train") for i in range(2)]
        for host in ("n0", "n1"):
            with self.subTest(host):
                objects = [*loaded([2], [2], [4]), *devices, *pool(GPU, host, [[{"name": "own"}]]), *claims,
                           gangs.group("train", 2), *members]
                self.assertEqual((len(self.moves(objects)), self.pending), (2, 0))

    def test_a_stated_number_of_nodes_is_kept_whole(self):
        self.assertEqual((len(self.moves(loaded(*[[1]] * 6, []), wholeNodes=3)), self.in_use), (2, 4))
        self.moves([*loaded([1], [1], []), *(pod(f"new-{i}", 1000, "new") for i in range(6))], wholeNodes=1)
        self.assertEqual(self.in_use, 2)

    def test_the_control_plane_is_no_whole_node(self):
        taints = [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]
        self.assertEqual(len(self.moves([changed(node("cp", "8"), "spec.taints", taints), *loaded([1], [1])],
                                        wholeNodes=1)), 1)

    def test_whole_nodes_take_moved_pods_sooner_than_have_them_preempted(self):
        objects = [HIGH, node("n0", "8", big="yes"), node("n1", "8"), node("n2", "8"), *settled("web", 2, ["n0", "n0"]),
                   pod("large", 8000, "large", priorityClassName="high", nodeSelector={"big": "yes"})]
        self.assertEqual((self.run_goal(objects, wholeNodes=1)["preempted"], self.pending), ([], 0))

    def test_no_pod_leaves_a_node_that_is_not_to_be_disrupted(self):
        rest = [*loaded([1, 1], [])[1:], pod("bare", 1000, "bare", nodeName="n1"), pod("large", 8000, "large")]
        for value, moves in (("false", 2), ("true", 0), ("True", 0)):
            marked = changed(node("n0", "8"), "metadata.annotations", {"karpenter.sh/do-not-disrupt": value})
            self.assertEqual(len(self.moves([marked, *rest])), moves, value)

    def test_one_large_pod_that_loads_any_node_does_not_wander(self):
        for goal in ("Consolidation", "Defragmentation"):
            self.goal = goal
            self.assertEqual(self.moves([*annotated(loaded([5], [], []), {SAFE: "true"}), pod("huge", 9000, "huge")]), [])

    def test_only_the_pods_with_gpus_leave_a_node_that_is_to_be_whole(self):
        infer = with_a_gpu(settled("infer", 1, ["a", "b"]))
        objects = [gangs.gpu_node("a"), gangs.gpu_node("b"), node("plain"), *infer, *settled("web", 1, ["a", "b"])]
        result = self.run_goal(objects, wholeNodes=1, resource=gangs.GPU)
        self.assertEqual(([each["pod"] for each in result["moves"]], result["notices"]), (["default/infer-abc-0"], []))
        misspelt = self.run_goal(objects, wholeNodes=1, resource=gangs.GPU + "s")
        self.assertIn(f"no node has the resource {gangs.GPU}s", str(misspelt["notices"]))

    def test_explain_names_the_moves_or_what_prevents_them(self):
        frozen = [budget(f"size{size}", f"size{size}", maxUnavailable=0) for size in (1, 2, 4)]
        for others, advice in (([], r"can make room by moving \S+ to n\d, \S+ to n\d\n"),
                               (frozen, "no moves .* kept by budget")):
            run = berth("explain", "new", "-f", self.write([*self.CRUMBS, *others, pod("new", 4000, "new")]),
                        "--config", ROOT / "examples/defragment.yaml")
            self.assertRegex(run.stdout, advice)

    def test_nothing_moves_for_a_pod_that_is_over_its_quota(self):
        result = self.run_goal([*self.CRUMBS, queue("default", limit={"cpu": 22}), pod("new", 4000, "new")])
        self.assertNotIn("moves", result)
        self.assertRegex(result["unschedulable"][0]["message"], r"past its limit of 22 cpu\.$")
        self.assertEqual(len(self.moves([*self.CRUMBS, queue("default", limit={"cpu": 24}), pod("new", 4000, "new")])), 2)

    def test_a_dry_run_only_reports(self):
        result = self.run_goal([*self.CRUMBS, pod("new", 4000, "new")], dryRun=True)
        self.assertEqual(([each["gain"] for each in result["plans"]], result["moves"], self.pending),
                         (["pod default/new has room"], [], 1))


if __name__ == "__main__":
    main(needs_cluster=False)
