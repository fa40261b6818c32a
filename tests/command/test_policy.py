"""What `simulate` predicts for a ResourcePolicy: its split through a rollout, a fleet's policy, and likely mistakes."""

import copy

from cases import manifest
from devices import API, GPU, MODELS, VERSIONS, device_class, exactly, gpu, pool, wanted
from harness import cluster_policy, main, node, pod, policy, unit
from manifests import PlanningTest, changed, deployment, namespaced, resized, running

POOLS = [node(f"{name}-{i}", pool=name) for name in ("od", "mid", "spot") for i in range(2)]


def in_namespace(name: str, obj: dict) -> dict:
    return obj | {"metadata": obj["metadata"] | {"namespace": name}}


def namespace(name: str, **labels) -> dict:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


class PolicyTest(PlanningTest):
    def splits(self, result: dict) -> dict[str, list[int]]:
        self.assertEqual(result["unschedulable"], [])
        return {each["policy"]: [unit["pods"] for unit in each["units"]] for each in result["policies"]}

    def notices(self, result: dict) -> str:
        return "\n".join(map(str, result["notices"]))

    def roll_out(self, rule: dict, split: dict[str, int], strategy: dict | None = None) -> dict:
        web = deployment(replicas=sum(split.values()), strategy=strategy)
        hosts = [f"{name}-{i % 2}" for name, pods in split.items() for i in range(pods)]
        result = self.simulate([*POOLS, rule, *running(web, *hosts)], apply=[resized(web, "900m")])
        self.assertEqual((len(result["placements"]), result["stuck"]), (len(hosts), []), "each pod is replaced once")
        return result

    def test_a_rollout_keeps_the_split_whenever_there_are_more_replicas_than_the_cap(self):
        strategies = [None, {"maxSurge": 1, "maxUnavailable": 0}, {"maxSurge": 0, "maxUnavailable": 1},
                      {"maxSurge": "100%", "maxUnavailable": 0}]
        for replicas, cap in [(2, 1), (3, 2), (4, 3), (10, 3), (10, 8), (10, 9), (25, 1)]:
            for strategy in strategies:
                with self.subTest(replicas=replicas, cap=cap, strategy=strategy):
                    rule = policy(unit("od", 10, maxCount=cap), unit("spot", 5))
                    result = self.roll_out(rule, {"od": cap, "spot": replicas - cap}, strategy)
                    self.assertEqual(self.splits(result), {"default/web": [cap, replicas - cap]})
                    self.assertNotIn("capped unit", self.notices(result))

    def test_a_rollout_keeps_three_tiers_a_share_and_a_cap_on_resources(self):
        for caps in [{"maxCount": 2}, {"maxPercent": 20}, {"maxPercent": 20, "maxCount": 5}, {"maxResources": {"cpu": 2}}]:
            with self.subTest(caps):
                rule = policy(unit("od", 10, **caps), unit("mid", 7, maxCount=3), unit("spot", 5))
                result = self.roll_out(rule, {"od": 2, "mid": 3, "spot": 5})
                self.assertEqual(self.splits(result), {"default/web": [2, 3, 5]})

    def test_a_cap_on_resources_counts_devices_however_they_are_asked_for(self):
        extended, by_class = "example.com/gpu", f"deviceclass.resource.kubernetes.io/{GPU}"
        cluster = [*POOLS, device_class(GPU, extendedResourceName=extended)]
        for name in ("od-0", "od-1", "spot-0", "spot-1"):
            cluster += pool(GPU, name, [[gpu(i, MODELS[0], VERSIONS[0]) for i in range(8)]])

        def claiming(count: int | str, replicas: int) -> list[dict]:
            return [deployment(replicas=replicas, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "gpus"}]),
                    manifest(API, "ResourceClaimTemplate", "gpus", "default",
                             spec={"spec": {"devices": exactly(gpu=wanted(GPU, count))}})]

        plain = changed(deployment(replicas=6), "spec.template.spec.containers.0.resources.limits", {extended: "2"})
        for name in (extended, by_class):
            for workload, cap, split in [(claiming(2, 6), 5, [2, 4]), ([plain], 5, [2, 4]),
                                         (claiming("All", 3), 9, [1, 2])]:
                with self.subTest(name, split=split, plain=len(workload) == 1):
                    rule = policy(unit("od", 10, maxResources={name: cap}), unit("spot", 5))
                    for edit in (None, [resized(workload[0], "900m")] if split == [2, 4] else None):
                        result = self.simulate([*cluster, rule, *workload], "--kubernetes-version", "1.36", apply=edit)
                        self.assertEqual((self.splits(result), result["notices"]), ({"default/web": split}, []))

    def test_a_split_that_cannot_be_kept_stops_no_rollout_and_is_told(self):
        result = self.roll_out(policy(unit("od", 10, maxCount=3), unit("spot", 5)), {"od": 3})
        self.assertEqual(self.splits(result), {"default/web": [2, 1]})
        self.assertIn("Deployment/web in default (unit od has 2 of 3 pods)", self.notices(result))

    def test_a_failed_or_drained_node_keeps_the_split(self):
        objects = [*POOLS, policy(unit("od", 10, maxCount=3), unit("spot", 5)),
                   *running(deployment(replicas=5), *["od-0"] * 3, *["spot-0"] * 2)]
        for flag in ("--fail-nodes", "--drain"):
            placements = self.simulate(objects, flag, "od-0")["placements"]
            self.assertEqual([each["node"] for each in placements], ["od-1"] * 3)

    def test_one_policy_gives_each_workload_of_many_namespaces_its_caps(self):
        units = unit("od", 10, maxCount=3), unit("spot", 5)
        teams = [namespace("a", tier="web"), namespace("b", tier="web"), namespace("c")]
        workloads = [in_namespace(ns, deployment(name, 5, 100)) for ns in "abc" for name in ("web", "api")]
        for spec, split in [({}, [6, 14]), ({"perWorkload": True}, [12, 8])]:
            fleet = cluster_policy(*units, namespaces={"tier": "web"}, **spec)
            self.assertEqual(self.splits(self.simulate([*POOLS, *teams, *workloads, fleet])), {"fleet": split})
        fleet["spec"]["precedence"] = 9
        own = in_namespace("a", policy(unit("mid", 1)))
        self.assertEqual(self.splits(self.simulate([*POOLS, *teams, *workloads, fleet, own])),
                         {"fleet": [9, 6], "a/web": [5]})

    def test_the_revisions_of_a_deployment_share_its_caps(self):
        fleet = cluster_policy(unit("od", 10, maxCount=3), unit("spot", 5), namespaces={}, perWorkload=True)
        self.assertEqual(self.splits(self.roll_out(fleet, {"od": 3, "spot": 7})), {"fleet": [3, 7]})

    def test_a_selector_beats_a_default_at_equal_precedence(self):
        default = policy(unit("spot", 1), name="default", podSelector={})
        result = self.simulate([*POOLS, default, policy(unit("od", 1)), pod("one"), pod("other", app="other")])
        self.assertEqual(self.splits(result), {"default/default": [1], "default/web": [1]})

    def test_a_move_takes_neither_the_only_ready_replica_nor_data_on_a_node(self):
        def moved(replicas: int = 3, annotations: dict | None = None, rule: dict | None = None, **spec) -> int:
            web = deployment(replicas=replicas, **spec)
            web["spec"]["template"]["metadata"] |= {"annotations": annotations or {}}
            pods = running(web, *["spot-0"] * replicas)
            for each in pods[2:]:
                each["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            rule = rule or policy(*units, rebalance={"minAge": "0"})
            return len(self.simulate([*POOLS, *storage, rule, *pods]).get("moves", []))

        units, prefix = (unit("od", 2), unit("spot", 1)), "cluster-autoscaler.kubernetes.io/"
        room = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        storage = [namespaced("PersistentVolume", name="disk", hostPath={"path": "/data"}, capacity={"storage": 1},
                              claimRef={"namespace": "default", "name": "claim"}, **room),
                   namespaced("PersistentVolumeClaim", name="claim", volumeName="disk",
                              resources={"requests": {"storage": 1}}, **room)]
        self.assertEqual((moved(3), moved(2), moved(1)), (3, 2, 0))
        self.assertEqual(moved(rule=cluster_policy(*units, namespaces={}, rebalance={"minAge": "0"})), 3)
        self.assertEqual(moved(volumes=[{"name": "data", "emptyDir": {"medium": "Memory"}}]), 3)
        for source in ({"emptyDir": {}}, {"hostPath": {"path": "/a"}}, {"persistentVolumeClaim": {"claimName": "claim"}}):
            volumes = [{"name": "data", **source}]
            self.assertEqual(moved(volumes=volumes), 0, source)
            self.assertEqual(moved(volumes=volumes, annotations={prefix + "safe-to-evict": "true"}), 3, source)
        volumes = [{"name": name, "emptyDir": {}} for name in ("cache", "data")]
        for listed, expected in (("cache", 0), ("cache,data", 3)):
            self.assertEqual(moved(volumes=volumes, annotations={prefix + "safe-to-evict-local-volumes": listed}), expected)

    def test_likely_mistakes_are_notices(self):
        sound = policy(unit("od", 0), unit("spot", 0))
        self.assertEqual(self.simulate([*POOLS, sound, pod("one")])["notices"], [])
        unordered = copy.deepcopy(sound)
        for each in unordered["spec"]["units"]:
            del each["priority"]
        for rule, notice in [(policy(unit("od", 1), unit("sopt", 0)), "no node belongs to sopt"),
                             (policy(unit("od", 1), podSelector={"matchLabels": {"app": "wbe"}}), "governs no pod"),
                             (policy(unit("od", 1, maxResources={"cpus": 1})), "nothing is capped by: cpus"),
                             (unordered, "none goes first of od, spot")]:
            self.assertIn(notice, self.notices(self.simulate([*POOLS, rule, pod("one")])))


if __name__ == "__main__":
    main(needs_cluster=False)
