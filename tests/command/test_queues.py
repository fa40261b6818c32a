"""Queues in `simulate`, `explain` and `capacity`, from files in all three APIs."""

from collections import Counter

import devices
from gangs import GPU, VOLCANO, gpu_node, gpu_pod, group, join, members, rack
from harness import POLICY_API, FileTest, berth, controller, main
from manifests import changed
from queues import elastic_quota, namespace, queue, team_pods, volcano_queue, within


def of_volcano(team: str) -> dict:
    return namespace(team, annotations={"scheduling.volcano.sh/queue-name": team})


class QueueTest(FileTest):
    def counts(self, objects: list, *flags, **settings) -> dict:
        """Placed pods by their namespace."""
        placements = self.result("simulate", objects, *flags, **settings)["placements"]
        return dict(Counter(each["pod"].split("/")[0] for each in placements))

    def test_each_api_gives_its_shares(self):
        pods = [*rack("a", 2), *team_pods("a", 16), *team_pods("b", 16)]
        volcano = [of_volcano("a"), of_volcano("b"), volcano_queue("root", capability={GPU: 1})]
        for name, queues in {
            "Berth": [queue("a", guaranteed={GPU: 4}), queue("b", guaranteed={GPU: 12})],
            "selector": [namespace("a", labels={"size": "small"}),
                         queue("rest", namespaces=[], namespaceSelector={}, weight=3),
                         queue("small", namespaces=[], namespaceSelector={"matchLabels": {"size": "small"}})],
            "ElasticQuota": [elastic_quota("a", 4, 16), elastic_quota("b", 12, 16)],
            "deserved": [*volcano, volcano_queue("a", deserved={GPU: 4}, weight=9, parent="root"),
                         volcano_queue("b", deserved={GPU: 12})],
            "weight": [*volcano, volcano_queue("a", weight=1), volcano_queue("b", weight=3)],
            "capability": [*volcano, volcano_queue("a", capability={GPU: 4}), volcano_queue("b")],
        }.items():
            with self.subTest(name):
                self.assertEqual(self.counts([*queues, *pods]), {"a": 4, "b": 12})

    def test_capacity_schedulings_configuration_is_accepted_and_still_preempts(self):
        named = {"enabled": [{"name": "CapacityScheduling"}]}
        profile = {"plugins": {"multiPoint": named, "postFilter": named | {"disabled": [{"name": "*"}]}}}
        objects = [gpu_node("n"), elastic_quota("a", 4, 16), *team_pods("a", 1, 8, nodeName="n"),
                   *within("a", gpu_pod("urgent", "urgent", priority=10))]
        self.assertEqual(self.placed(objects, profiles=[profile]), {"a/urgent": "n"})

    def test_volcanos_ways_to_keep_pods_running(self):
        def reclaims(pod_metadata: dict, **spec) -> bool:
            held = [each | {"metadata": each["metadata"] | pod_metadata} for each in team_pods("a", 1, 8, nodeName="n")]
            return "b" in self.counts([gpu_node("n"), of_volcano("a"), of_volcano("b"), volcano_queue("a", **spec),
                                       volcano_queue("b", deserved={GPU: 8}), *held, *team_pods("b", 1)])

        self.assertTrue(reclaims({}))
        self.assertFalse(reclaims({}, reclaimable=False))
        self.assertFalse(reclaims({"annotations": {"volcano.sh/preemptable": "false"}}))

    def test_a_volcano_group_names_its_queue_and_fields_that_are_not_honoured_are_listed(self):
        closed = volcano_queue("closed") | {"status": {"state": "Closed"}}
        objects = [*rack("a", 8), volcano_queue("team", capability={GPU: 16}, dequeueStrategy="fifo"), closed]
        for name, size, named in (("fits", 2, "team"), ("over", 2, "team"), ("shut", 1, "closed"), ("lost", 1, "none")):
            objects += [group(name, size, VOLCANO, queue=named), *members(name, size, VOLCANO)]
        result = self.result("simulate", objects)
        messages = {each["pod"]: each["message"] for each in result["unschedulable"]}
        self.assertEqual(len(result["placements"]), 2)
        self.assertIn("its gang would take queue team past its limit of 16 nvidia.com/gpu", messages["default/over-0"])
        self.assertIn("queue closed is not open", messages["default/shut-0"])
        self.assertIn("queue none does not exist", messages["default/lost-0"])
        self.assertEqual(result["unmodelled"], [{"object": "Queue/team", "reason": "spec.dequeueStrategy is not honoured"}])

    def test_a_device_class_is_limited_and_taken_back(self):
        def user(team: str, number: int) -> list[dict]:
            claim = devices.claim(f"claim-{number}", team, devices.exactly(gpu=devices.wanted(devices.GPU, 2)))
            return [claim, *within(team, devices.using(gpu_pod(f"pod-{number}", team, 0), [claim]))]

        counted = "deviceclass/" + devices.GPU
        cluster = [gpu_node("n", 0), devices.device_class(devices.GPU),
                   *devices.pool(devices.GPU, "n", [[{"name": f"gpu-{i}"} for i in range(8)]]),
                   queue("a", limit={counted: 6}), queue("b", guaranteed={counted: 4}),
                   *(each for i in range(4) for each in user("a", i))]
        self.assertEqual(self.counts(cluster), {"a": 3})
        later = self.write([each for i in range(2) for each in user("b", i)], "later.json")
        result = self.result("simulate", cluster, "--apply", later)
        used = {each["name"]: line["used"] for each in result["queues"] for line in each["resources"]
                if line["name"].endswith(devices.GPU)}
        self.assertEqual(used["b"], "4")

    def test_the_result_its_page_and_explain_show_share_use_borrowing_and_who_waits(self):
        objects = [gpu_node("n"), queue("a", guaranteed={GPU: 2}), queue("b", guaranteed={GPU: 3}, parent="gone"),
                   queue("c", namespaces=["a"]), *team_pods("a", 10)]
        result = self.result("simulate", objects, "--html", self.dir / "page.html")
        first = result["queues"][0]
        self.assertEqual((first["name"], first["waitingPods"]), ("a", 2))
        self.assertIn({"name": GPU, "guaranteed": "2", "share": "8", "used": "8", "borrowed": "6", "waiting": "2"},
                      first["resources"])
        self.assertEqual([[each["reason"] for each in one["problems"]] for one in result["queues"]],
                         [[], ["ParentMissing"], ["NamespaceTaken"]])
        self.assertIn("BORROWED", (self.dir / "page.html").read_text())
        full = [gpu_node("n"), queue("a", guaranteed={GPU: 2}), *team_pods("a", 1, 8, nodeName="n"),
                *within("a", gpu_pod("next", "a", 1))]
        run = berth("explain", "-f", self.write(full), "a/next")
        self.assertIn("queue a would be above its share with this pod", run.stdout, run.stderr)
        self.assertRegex(run.stdout, rf"a +{GPU} +2 +- +8 +8 +6 +1 +1")

    def test_capacity_answers_for_a_team(self):
        workload, = within("b", controller("Deployment", gpu_pod("web", "web", 1), replicas=0))
        objects = [*rack("n", 2), queue("a", guaranteed={GPU: 4}), queue("b", guaranteed={GPU: 12}, limit={GPU: 14}),
                   *team_pods("a", 8, nodeName="n-0"), workload]
        answer = self.result("capacity", objects, "--fit", "deployment/web", "-n", "b")
        self.assertEqual((answer["fits"], answer["fitsWithEvictions"]), (8, 12))
        self.assertEqual([each["name"] for each in answer["queues"]], ["a", "b"])
        answer = self.result("capacity", [*objects, *rack("m", 1)], "--fit", "deployment/web", "-n", "b")
        self.assertEqual(answer["fits"], 14)
        self.assertIn("the pod would take queue b past its limit of 14 nvidia.com/gpu", answer["limit"])

    def test_what_a_queue_takes_back_counts_as_preempted(self):
        objects = [gpu_node("n"), queue("a"), queue("b", guaranteed={GPU: 8}), *team_pods("a", 1, 8, nodeName="n"),
                   *team_pods("b", 1)]
        self.assertEqual(self.result("simulate", objects)["preempted"], [{"pod": "a/a-0", "node": "n", "by": "b/b-0"}])
        self.assertNotEqual(berth("simulate", "-f", self.write(objects), "--fail-on", "preemption").returncode, 0)

    def test_a_claim_follows_a_policys_order_and_caps(self):
        units = [{"name": "fast", "priority": 2, "nodeSelector": {"matchLabels": {"model": "fast"}}, "maxCount": 2},
                 {"name": "slow", "priority": 1, "nodeSelector": {"matchLabels": {"model": "slow"}}, "maxCount": 3}]
        policy = {"apiVersion": POLICY_API, "kind": "ResourcePolicy", "metadata": {"name": "b"},
                  "spec": {"podSelector": {"matchLabels": {"app": "b"}}, "units": units}}
        borrowed = [gpu_pod(f"{node}-{i}", "a", 1, nodeName=node) for node in ("fast", "slow") for i in range(8)]
        result = self.result("simulate", [gpu_node("fast", model="fast"), gpu_node("slow", model="slow"), queue("a"),
                                          queue("b", guaranteed={GPU: 8}), *within("a", *borrowed), *within("b", policy),
                                          *team_pods("b", 8)])
        self.assertEqual([each["node"] for each in result["placements"]], ["fast"] * 2 + ["slow"] * 3)
        self.assertEqual(len(result["preempted"]), 5)

    def test_a_resource_that_no_pod_can_ask_for_is_reported(self):
        limit = {"gpu": 1, "requests." + GPU: 1, "example.com/absent": 1, "pods": 2}
        result = self.result("simulate", [gpu_node("n"), queue("a", limit=limit), *team_pods("a", 3)])
        self.assertEqual([each["message"].split(":")[0] for each in result["queues"][0]["problems"]],
                         ["no pod can ask for gpu", f"no pod can ask for requests.{GPU}"])
        self.assertEqual(len(result["placements"]), 2)

    def test_kueues_pods_meet_no_second_quota_where_kueue_is_set_up(self):
        pods = team_pods("a", 2)
        for each in pods:
            each["metadata"]["labels"]["kueue.x-k8s.io/podset"] = "main"
        objects = [gpu_node("n"), queue("a", limit={GPU: 1}), *pods]
        self.assertEqual(self.counts(objects), {"a": 1})
        local = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueue", "metadata": {"name": "main"}}
        self.assertEqual(self.counts([*objects, *within("a", local)]), {"a": 2})

    def test_guaranteed_gpus_are_taken_back_whatever_others_are_guaranteed_of_cpus(self):
        def pods(team: str, count: int, gpus: int, cores: int, **spec) -> list[dict]:
            return [changed(each, "spec.containers.0.resources.requests.cpu", str(cores))
                    for each in team_pods(team, count, gpus, **spec)]

        objects = [gpu_node("g"), gpu_node("c", 0, web="yes"), queue("ml", guaranteed={GPU: 8}), queue("x"),
                   queue("web", guaranteed={"cpu": 64}), *pods("x", 8, 1, 6, nodeName="g"),
                   *pods("web", 16, 0, 8, nodeSelector={"web": "yes"}), *pods("ml", 8, 1, 6)]
        self.assertEqual(self.counts(objects)["ml"], 8)

    def test_guarantees_add_up_over_pools_and_under_a_parent_that_only_never_lends(self):
        borrowers = [each for name in "abc" for each in within("x", *(gpu_pod(f"{name}{i}", "x", 1, nodeName=name)
                                                                      for i in range(8)))]
        cluster = [*(gpu_node(name, model=name) for name in "abc"), queue("x", guaranteed={GPU: 8}), *borrowers]
        pools = [{"nodeSelector": {"model": name}, "guaranteed": {GPU: 8}} for name in "ab"]
        self.assertEqual(self.counts([*cluster, queue("t", pools=pools), *team_pods("t", 16)]), {"t": 16})
        family = [queue("org", neverLent={GPU: 2}), *(queue(name, parent="org", guaranteed={GPU: 8}) for name in "tu")]
        self.assertEqual(self.counts([*cluster, *family, *team_pods("t", 8), *team_pods("u", 8)]), {"t": 8, "u": 8})

    def test_a_pools_limit_meets_only_the_pods_that_must_go_there(self):
        pools = [{"nodeSelector": {"model": name}, "limit": {GPU: 8}} for name in "ab"]
        cluster = [*(gpu_node(name, model=name) for name in "ab"), queue("default", pools=pools)]
        self.assertEqual(self.counts([*cluster, group("job", 2), *members("job", 2)]), {"default": 2})
        pinned = [join(gpu_pod(name, "job", nodeSelector={"model": name}), "job") for name in "ab"]
        self.assertEqual(self.counts([*cluster, group("job", 2), *pinned]), {"default": 2})
        terms = [{"matchExpressions": [{"key": "model", "operator": "In", "values": ["a"]}]}]
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
        result = self.result("simulate", [*cluster, *team_pods("default", 2, 8, affinity=affinity)])
        self.assertIn(f"past its limit of 8 {GPU} on model=a", result["unschedulable"][0]["message"])

    def test_a_device_that_many_pods_share_takes_one_from_the_others_shares(self):
        def users(team: str, claims: list[str]) -> list[dict]:
            made = {name: devices.claim(name, team, devices.exactly(gpu=devices.wanted(devices.GPU))) for name in claims}
            return [*made.values(), *within(team, *(devices.using(gpu_pod(f"pod-{i}", team, 0), [made[name]])
                                                    for i, name in enumerate(claims)))]

        cluster = [gpu_node("n", 0), devices.device_class(devices.GPU),
                   *devices.pool(devices.GPU, "n", [[{"name": f"gpu-{i}"} for i in range(8)]]),
                   queue("a"), queue("b", guaranteed={"deviceclass/" + devices.GPU: 4}),
                   *users("infra", ["shared"] * 8), *users("a", list("abcdefg"))]
        self.assertEqual(self.counts(cluster, "--apply", self.write(users("b", list("abcd")), "later.json"))["b"], 4)

    def test_a_queue_for_the_rest_overrides_no_named_queue_and_its_fault_stops_no_daemon(self):
        rest = queue("rest", namespaces=[], namespaceSelector={})
        job = [group("job", 1, VOLCANO, queue="team"), *members("job", 2, VOLCANO)]
        team = volcano_queue("team", capability={GPU: 8, "cpu": 0, "memory": 0})
        self.assertEqual(self.counts([*rack("a", 2), rest, team, *job]), {"default": 1})
        daemons = within("kube-system", controller("DaemonSet", gpu_pod("network", "network", 0)))
        self.assertEqual(self.counts([*rack("a", 2), changed(rest, "spec.parent", "typo"), *daemons, *team_pods("a", 1)]),
                         {"kube-system": 2})

    def test_a_wrong_field_in_a_file_is_named(self):
        run = berth("simulate", "-f", self.write([gpu_node("n"), queue("a", guarantee={GPU: 1})]))
        self.assertNotEqual(run.returncode, 0)
        self.assertIn("spec.guarantee", run.stderr)


if __name__ == "__main__":
    main(needs_cluster=False)
