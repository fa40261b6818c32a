"""Gangs in `simulate` and `explain`, from files as job operators write them."""

from collections import Counter

from gangs import COSCHEDULING, KUBERNETES, VOLCANO, gpu_node, gpu_pod, group, join, members, rack
from harness import ROOT, FileTest, berth, controller, main, policy, unit


def job(name: str, size: int, api: str) -> dict:
    template = members(name, 1, api)[0]
    del template["metadata"]["name"]
    template["spec"]["restartPolicy"] = "Never"
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "namespace": "default"},
            "spec": {"parallelism": size, "completions": size, "completionMode": "Indexed",
                     "template": {key: template[key] for key in ("metadata", "spec")}}}


class GangTest(FileTest):
    def counts(self, objects: list, *flags, **settings) -> dict:
        """Placed pods by the first word of their name."""
        return dict(Counter(name.split("-")[0] for name in self.placed(objects, *flags, **settings)))

    def test_of_two_jobs_that_fit_one_at_a_time_one_runs_whole(self):
        for api in (COSCHEDULING, VOLCANO, KUBERNETES):
            with self.subTest(api):
                objects = [*rack("a", 20), *(each(name, 16, api) for name in ("one", "two") for each in (group, job))]
                result = self.result("simulate", objects)
                self.assertEqual([(each["name"], each["bound"], each["pending"]) for each in result["gangs"]],
                                 [("default/one", 16, 0), ("default/two", 0, 16)])
                self.assertIn("4 of 16 fit; the cluster lacks 96 GPUs", result["unschedulable"][0]["message"])

    def test_explain_names_the_best_rack(self):
        objects = [*rack("a", 12), *rack("b", 8), group("train", 16, within="rack"), *members("train", 16)]
        run = berth("explain", "-f", self.write(objects), "train-3")
        self.assertIn("12 of 16 fit; the best rack (a) lacks 32 GPUs", run.stdout, run.stderr)
        self.assertEqual(self.result("explain", [*objects, *rack("c", 16)], "train-3")["pods"][0]["node"][:2], "c-")

    def test_kubernetes_own_topology_field_is_required(self):
        within = group("job", 3, KUBERNETES, schedulingConstraints={"topology": [{"key": "rack"}]})
        placed = self.placed([*rack("a", 2), *rack("b", 3), within, *members("job", 3, KUBERNETES)])
        self.assertEqual(set(placed.values()), {"b-0", "b-1", "b-2"})

    def test_a_basic_policy_is_no_gang(self):
        basic = group("job", 0, KUBERNETES, schedulingPolicy={"basic": {}})
        self.assertEqual(self.counts([*rack("a", 2), basic, *members("job", 3, KUBERNETES)]), {"job": 2})

    def test_the_disruption_mode_says_what_a_preemptor_takes(self):
        urgent = gpu_pod("urgent", "urgent", priorityClassName="system-cluster-critical")
        running = [join(gpu_pod(f"job-{i}", "job", nodeName=f"a-{i}"), "job", KUBERNETES) for i in range(3)]
        for mode, left in (("single", 2), ("all", 0)):
            objects = [*rack("a", 3), group("job", 2, KUBERNETES, disruptionMode={mode: {}}), *running, urgent]
            self.assertEqual(self.result("simulate", objects)["gangs"][0]["bound"], left)

    def test_a_gang_preempts_as_a_whole(self):
        full = [*rack("a", 3), *(gpu_pod(f"old-{i}", "old", nodeName=f"a-{i}") for i in range(3))]
        for size, expected in ((2, {"job": 2}), (4, {})):
            gang = [group("job", size), *members("job", size, priorityClassName="system-cluster-critical")]
            self.assertEqual(self.counts([*full, *gang]), expected)

    def test_a_groups_priority_class_counts_for_its_members_unless_it_is_the_systems(self):
        high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}
        full = [*rack("a", 2), *(gpu_pod(f"old-{i}", "old", nodeName=f"a-{i}") for i in range(2))]
        for api in (VOLCANO, KUBERNETES):
            for name, placed in (("high", 2), ("missing", 0), ("system-cluster-critical", 0)):
                gang = [*members("job", 2, api), group("job", 2, api, priorityClassName=name), high]
                result = self.result("simulate", [*full, *gang])
                self.assertEqual(len(result["placements"]), placed)
                self.assertEqual("priorityClassName" in str(result["unmodelled"]), placed == 0)

    def test_a_policys_cap_holds_for_the_gang_as_a_whole(self):
        nodes = [gpu_node(f"n-{i}", pool="reserved") for i in range(4)]
        for cap, expected in ((2, {}), (3, {"web": 3})):
            for within in (None, "pool"):
                objects = [*nodes, policy(unit("reserved", 1, maxCount=cap)), group("web", 3, within=within)]
                self.assertEqual(self.counts([*objects, *members("web", 3)]), expected)

    def test_min_resources_counts_with_the_keys_of_a_quota_too(self):
        for gpus, expected in ((16, {"spark": 1}), (17, {})):
            wanted = {"requests.nvidia.com/gpu": gpus, "limits.cpu": "9999", "count/pods": "3", "cpu": "2"}
            driver = members("spark", 1, VOLCANO, gpus=0)
            objects = [*rack("a", 2), group("spark", 1, VOLCANO, minResources=wanted), *driver]
            self.assertEqual(self.counts(objects), expected)

    def test_fields_that_are_not_honoured_are_reported(self):
        odd = group("job", 1, VOLCANO, queue="research", networkTopology={"mode": "hard", "highestTierAllowed": 1})
        result = self.result("simulate", [*rack("a", 1), odd, *members("job", 1, VOLCANO)])
        self.assertEqual(len(result["placements"]), 1)
        for field in ("spec.queue", "spec.networkTopology"):
            self.assertIn(field, str(result["unmodelled"]))

    def test_volcanos_sub_groups_and_tiers_follow_the_labels_in_the_arguments(self):
        racks = (("a", 3, "east"), ("b", 1, "east"), ("c", 2, "west"), ("d", 2, "west"))
        nodes = [gpu_node(f"{name}-{i}", rack=name, block=block) for name, size, block in racks for i in range(size)]
        policies = [{"name": "stage", "subGroupSize": 2, "matchLabelKeys": ["stage"],
                     "networkTopology": {"highestTierAllowed": 1}}]
        pods = members("job", 4, VOLCANO)
        for i, each in enumerate(pods):
            each["metadata"]["labels"]["stage"] = "xy"[i % 2]
        made = group("job", 4, VOLCANO, subGroupPolicy=policies, networkTopology={"highestTierName": "block"})
        tiers = [{"pluginConfig": [{"name": "Gangs", "args": {"networkTiers": ["rack", "block"]}}]}]
        placed = self.placed([*nodes, made, *pods], profiles=tiers)
        self.assertEqual("".join(placed[f"job-{i}"][0] for i in range(4)), "cdcd")

    def test_annotations_put_the_ranks_of_an_indexed_job_into_racks(self):
        made = group("job", 4)
        made["metadata"]["annotations"] = {"berth.scheduling/sub-group-size": "2",
                                           "berth.scheduling/sub-group-topology": "rack"}
        objects = [*rack("a", 3), *rack("b", 1), made, job("job", 4, COSCHEDULING)]
        self.assertEqual(self.counts(objects), {})
        self.assertEqual(self.counts([*objects, *rack("c", 2)]), {"job": 4})

    def test_task_minimums_count_only_within_the_groups_minimum(self):
        made = group("job", 2, VOLCANO, minTaskMember={"worker": 4})
        self.assertEqual(self.counts([*rack("a", 3), made, *members("job", 4, VOLCANO)]), {"job": 3})

    def test_members_that_have_succeeded_count_for_volcano(self):
        made = group("job", 3, VOLCANO) | {"status": {"phase": "Running", "succeeded": 2}}
        self.assertEqual(self.counts([*rack("a", 1), made, *members("job", 1, VOLCANO)]), {"job": 1})

    def test_min_resources_is_not_met_by_nodes_that_the_gang_cannot_use(self):
        lost = gpu_node("lost") | {"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}}
        for wanted in ({"cpu": "100"}, {"nvidia.com/gpu": 16}):
            objects = [*rack("a", 1), lost, group("spark", 1, minResources=wanted), *members("spark", 1, gpus=0)]
            self.assertEqual(self.counts(objects), {})

    def test_a_rack_of_the_preferred_pool_goes_before_a_tighter_one(self):
        nodes = [gpu_node(f"{pool}-{i}", pool=pool, rack=pool) for pool, size in (("reserved", 4), ("od", 2))
                 for i in range(size)]
        objects = [*nodes, policy(unit("reserved", 2), unit("od", 1)), group("web", 2, within="rack"), *members("web", 2)]
        self.assertEqual({node.split("-")[0] for node in self.placed(objects).values()}, {"reserved"})

    def test_a_malformed_group_is_refused_with_its_place(self):
        for bad, place in ((group("job", -1), "minMember"), (group("job", 1, within="rack block"), "required-topology")):
            run = berth("simulate", "-f", self.write([*rack("a", 1), bad]))
            self.assertEqual(run.returncode, 2)
            self.assertIn(place, run.stderr)

    def test_configurations_that_enable_coscheduling_work(self):
        objects = [*rack("a", 2), group("job", 3), *members("job", 3)]
        named = {"enabled": [{"name": "Coscheduling"}]}
        arguments = [{"name": "Coscheduling", "args": {"permitWaitingTimeSeconds": 10}}]
        for plugins in ({"multiPoint": named, "queueSort": named | {"disabled": [{"name": "*"}]}},
                        {"multiPoint": named | {"disabled": [{"name": "PrioritySort"}]}},
                        {point: named for point in ("queueSort", "preFilter", "postFilter", "permit", "reserve")}):
            self.assertEqual(self.counts(objects, profiles=[{"plugins": plugins, "pluginConfig": arguments}]), {})
        off = {"multiPoint": {"disabled": [{"name": "Gangs"}]}}
        self.assertEqual(self.counts(objects, profiles=[{"plugins": off}]), {"job": 2})

    def test_the_packing_example_leaves_whole_nodes_for_a_gang(self):
        small = controller("Deployment", gpu_pod("small", "small", 1), replicas=8)
        objects = [*rack("a", 3), small, group("train", 2), job("train", 2, COSCHEDULING)]
        self.assertEqual(self.counts(objects), {"small": 8})
        self.assertEqual(self.counts(objects, "--config", ROOT / "examples/pack-gpus.yaml"), {"small": 8, "train": 2})


if __name__ == "__main__":
    main(needs_cluster=False)
