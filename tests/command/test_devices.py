"""Devices in `simulate`, `capacity` and `explain`."""

import json
from collections import Counter

from cases import manifest
from devices import API, GPU, MODELS, NUMA, VERSIONS, claim, device_class, exactly, gpu, pool, wanted
from device_workloads import partition, partitioned_pool, share_of, shared_gpu
from harness import FileTest, berth, controller, main, node, pod
from workloads import HOST

EXTENDED = "example.com/gpu"
FROM_TEMPLATE = [{"name": "gpus", "resourceClaimTemplateName": "gpus"}]


def gpu_nodes(*counts: int, **class_spec) -> list[dict]:
    objects = [device_class(GPU, **class_spec)]
    for number, count in enumerate(counts):
        objects += [node(f"n{number}"), *pool(GPU, f"n{number}", [[gpu(i, MODELS[0], VERSIONS[0]) for i in range(count)]])]
    return objects


def template(count: int) -> dict:
    return manifest(API, "ResourceClaimTemplate", "gpus", "default",
                    spec={"spec": {"devices": exactly(gpu=wanted(GPU, count))}})


def trainers(replicas: int, count: int) -> list[dict]:
    trainer = pod("", app="train", resourceClaims=FROM_TEMPLATE)
    return [template(count), controller("Deployment", trainer, replicas=replicas)]


def with_gpus(user: dict, count: int) -> dict:
    user["spec"]["containers"][0]["resources"]["limits"] = {EXTENDED: str(count)}
    return user


def packing(resource: str) -> list[dict]:
    strategy = {"type": "MostAllocated", "resources": [{"name": resource}]}
    return [{"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}]}]


class DevicesTest(FileTest):
    def test_templates_give_each_replica_its_own_devices(self):
        result = self.result("simulate", gpu_nodes(4, 3) + trainers(4, 2))
        given = [device for each in result["placements"] for device in each["devices"].split()]
        self.assertEqual((len(given), len(set(given)), len(result["unschedulable"])), (6, 6, 1))
        self.assertEqual(result["devices"], [{"driver": GPU, "allocated": 6, "devices": 7}])

    def test_a_pod_that_is_removed_gives_its_devices_back(self):
        waiting = pod("waiting", resourceClaims=FROM_TEMPLATE, schedulingGates=[{"name": "later"}])
        change = [trainers(0, 2)[1], waiting | {"spec": waiting["spec"] | {"schedulingGates": []}}]
        self.assertEqual(self.placed([*gpu_nodes(2), *trainers(1, 2)], "--apply", self.write(change, "change.json")),
                         {"waiting": "n0"})

    def test_capacity_counts_devices(self):
        self.assertEqual(self.result("capacity", gpu_nodes(8, 5) + trainers(1, 2), "--fit", "Deployment/train")["fits"], 5)
        self.assertEqual(self.result("capacity", gpu_nodes(4) + trainers(7, 2), "--add-like", "n0")["nodesToAdd"], 3)

    def test_a_gang_gets_all_its_devices_or_none(self):
        def placed(members: int) -> dict:
            group = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "gang", "default", spec={"minMember": members})
            pods = [pod(f"member-{i}", resourceClaims=FROM_TEMPLATE) for i in range(members)]
            for each in pods:
                each["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = "gang"
            return self.placed([*gpu_nodes(4, 2), template(2), group, *pods, pod("other", resourceClaims=FROM_TEMPLATE)])

        self.assertEqual(sorted(placed(3)), ["member-0", "member-1", "member-2"])
        self.assertEqual(sorted(placed(4)), ["other"])

    def test_a_class_serves_an_extended_resource(self):
        pods = [pod(f"pod-{i}") for i in range(3)]
        for each in pods:
            each["spec"]["containers"][0]["resources"]["limits"] = {"example.com/gpu": "2"}
        legacy = node("legacy")
        legacy["status"]["allocatable"]["example.com/gpu"] = "2"
        placed = self.placed([*gpu_nodes(3, extendedResourceName="example.com/gpu"), legacy, *pods])
        self.assertEqual(sorted(placed.values()), ["legacy", "n0"])
        without = {"plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}}
        placed = self.placed([*gpu_nodes(3, extendedResourceName="example.com/gpu"), legacy, *pods],
                             profiles=[{"schedulerName": "default-scheduler", **without}, {"schedulerName": "other"}])
        self.assertEqual(list(placed.values()), ["legacy"])

    def test_from_1_35_an_earlier_alternative_scores_higher(self):
        choices = [{"name": "many", **wanted(GPU, 4)}, {"name": "few", **wanted(GPU, 1)}]
        objects = [*gpu_nodes(1, 4), pod("load", 1000, nodeName="n1"),
                   claim("c", "default", {"requests": [{"name": "gpu", "firstAvailable": choices}]}),
                   pod("p", resourceClaims=[{"name": "c", "resourceClaimName": "c"}])]
        places = [self.placed(objects, "--kubernetes-version", each)["p"] for each in ("1.34", "1.35")]
        self.assertEqual(places, ["n0", "n1"])

    def test_a_pool_may_span_nodes_in_every_release(self):
        slices = pool(GPU, "rack", [[gpu(i, MODELS[0], VERSIONS[0])] for i in range(2)])
        for number, each in enumerate(slices):
            each["spec"]["nodeName"] = f"n{number}"
        for release in ("1.34", "1.36"):
            placed = self.placed([device_class(GPU), node("n0"), node("n1"), *slices, *trainers(3, 1)],
                                 "--kubernetes-version", release)
            self.assertEqual(sorted(placed.values()), ["n0", "n1"])

    def test_pods_that_differ_only_in_their_claims_get_their_own_devices(self):
        objects = gpu_nodes(4)
        for name, count in (("a", 5), ("b", 1), ("c", 4), ("d", 3)):
            objects += [claim(name, "default", exactly(gpu=wanted(GPU, count))),
                        pod(name, app="same", resourceClaims=[{"name": "c", "resourceClaimName": name}])]
        self.assertEqual(sorted(self.placed(objects)), ["b", "d"])

    def test_from_1_35_init_containers_reuse_the_devices_of_later_containers(self):
        def container(name: str, count: int, **fields) -> dict:
            return {"name": name, "image": "x", "resources": {"limits": {EXTENDED: str(count)}}, **fields}

        user = with_gpus(pod("p"), 2)
        # The first may borrow from the sidecar and the app, and the last only from the app.
        user["spec"]["initContainers"] = [container("first", 4), container("sidecar", 1, restartPolicy="Always"),
                                          container("last", 4)]
        objects = [*gpu_nodes(16, extendedResourceName=EXTENDED), user]
        for release, counts in (("1.34", {0: 4, 1: 1, 2: 4, 3: 2}), ("1.35", {1: 1, 2: 2, 3: 2})):
            (rows,) = self.result("explain", objects, "--kubernetes-version", release)["pods"][0]["devices"].values()
            self.assertEqual(Counter(int(row[0].split("-")[1]) for row in rows), counts)

    def test_from_1_35_scores_count_devices_beside_a_device_plugins(self):
        legacy = node("legacy")
        legacy["status"]["allocatable"][EXTENDED] = "4"
        objects = [*gpu_nodes(8, 2, extendedResourceName=EXTENDED), legacy, with_gpus(pod("p"), 2)]
        for release, expected in (("1.34", {"legacy": 50, "n0": 0, "n1": 0}),
                                  ("1.35", {"legacy": 50, "n0": 25, "n1": 100})):
            result = self.result("explain", objects, "--kubernetes-version", release, profiles=packing(EXTENDED))
            scores = {row["node"]: row["scores"].get("NodeResourcesFit", 0) for row in result["pods"][0]["feasible"]}
            self.assertEqual(scores, expected)

    def test_pods_with_claims_are_packed_by_their_class(self):
        objects = [*gpu_nodes(4, 4, 4), template(1), *(pod(f"p{i}", resourceClaims=FROM_TEMPLATE) for i in range(8))]
        placed = self.placed(objects, profiles=packing(f"deviceclass.resource.kubernetes.io/{GPU}"))
        self.assertEqual(sorted(Counter(placed.values()).values()), [4, 4])

    def test_a_missing_template_is_named(self):
        result = self.result("simulate", [*gpu_nodes(1), pod("p", resourceClaims=FROM_TEMPLATE)])
        self.assertIn('no ResourceClaimTemplate "gpus"', result["unschedulable"][0]["message"])

    def test_capacity_counts_shares_and_partitions(self):
        def fits(slices: list[dict], request: dict) -> int:
            source = template(1)
            source["spec"]["spec"]["devices"] = exactly(gpu=request)
            objects = [device_class(GPU), node("n0"), *slices, source, trainers(0, 1)[1]]
            return self.result("capacity", objects, "--fit", "Deployment/train")["fits"]

        self.assertEqual(fits(pool(GPU, "n0", [[shared_gpu("n0", i) for i in range(2)]]), share_of("30Gi")), 4)
        for profile, count in (("1g", 14), ("2g", 6), ("3g", 4), ("7g", 2)):
            self.assertEqual(fits(partitioned_pool("n0", 2), partition(profile)), count, profile)

    def test_explain_names_the_counter_or_capacity_that_falls_short(self):
        def facts(slices: list[dict], **requests: dict) -> str:
            user = pod("p", resourceClaims=[{"name": "c", "resourceClaimName": "c"}])
            objects = [device_class(GPU), node("n0"), *slices, claim("c", "default", exactly(**requests)), user]
            return json.dumps(self.result("explain", objects, "--kubernetes-version", "1.36"))

        shared, parts = pool(GPU, "n0", [[shared_gpu("n0", 0)]]), partitioned_pool("n0", 1)
        self.assertIn("gpu-0 is short of capacity memory (50Gi wanted, 30Gi left)",
                      facts(shared, a=share_of("50Gi"), b=share_of("50Gi")))
        self.assertIn("gpu-0 is short of capacity memory (90Gi wanted, 80Gi left)", facts(shared, a=share_of("90Gi")))
        self.assertIn("is short of counter compute of set gpu-0 (7 wanted, 6 left)",
                      facts(parts, a=partition("1g"), b=partition("7g")))
        parts[0]["spec"]["sharedCounters"][0]["name"] = "other"
        self.assertIn(f"pool {GPU}/n0 is invalid: counter set gpu-0 does not exist", facts(parts, a=partition("1g")))

    def test_a_bound_pod_whose_devices_are_not_in_the_input_is_unmodelled(self):
        def bound(name: str) -> dict:
            return pod(name, nodeName="n0", resourceClaims=[{"name": "c", "resourceClaimName": name}])

        legacy = node("legacy")
        legacy["status"]["allocatable"][EXTENDED] = "2"
        wish = exactly(gpu=wanted(GPU))
        given = {"devices": {"results": [{"request": "gpu", "driver": GPU, "pool": "n0", "device": "gpu-0"}]}}
        objects = [*gpu_nodes(8, extendedResourceName=EXTENDED), legacy, *trainers(1, 1), with_gpus(pod("new"), 1),
                   bound("missing"), bound("unallocated"), claim("unallocated", "default", wish),
                   bound("allocated"), claim("allocated", "default", wish) | {"status": {"allocation": given}},
                   pod("templated", nodeName="n0", resourceClaims=FROM_TEMPLATE),
                   with_gpus(pod("extended", nodeName="n0"), 1), with_gpus(pod("plugin", nodeName="legacy"), 1)]
        for flags in ((), ("--fail-each", HOST)):
            reported = {each["object"] for each in self.result("simulate", objects, *flags)["unmodelled"]}
            names = ("missing", "unallocated", "templated", "extended")
            self.assertEqual(reported, {f"Pod/default/{name}" for name in names})

    def test_a_profile_that_enables_only_part_of_the_plugin_holds_pods_with_devices(self):
        objects = [*gpu_nodes(2), *trainers(1, 1), pod("plain")]
        for points in (["preFilter"], ["preFilter", "filter", "reserve"], ["preFilter", "reserve", "preBind"],
                       ["preFilter", "filter", "preBind"], ["reserve"], ["preBind"]):
            plugin = [{"name": "DynamicResources"}]
            plugins = {"multiPoint": {"disabled": plugin}} | {point: {"enabled": plugin} for point in points}
            result = self.result("simulate", objects, profiles=[{"plugins": plugins}])
            self.assertEqual([each["pod"] for each in result["placements"]], ["default/plain"], points)
            self.assertIn("does not enable DynamicResources", result["unschedulable"][0]["message"])

    def test_explain_says_what_fails_and_how_near_it_comes(self):
        aligned = exactly(gpu=wanted(GPU, 5)) | {"constraints": [{"matchAttribute": NUMA}]}
        for place, fact in (("n0", f"request gpu of claim default/c needs 5 devices of class {GPU}: 2 match"),
                            ("n1", f"matchAttribute {NUMA} of claim default/c cannot be met: at most 4 of 5 devices")):
            user = pod("p", resourceClaims=[{"name": "c", "resourceClaimName": "c"}], nodeSelector={HOST: place})
            result = self.result("explain", [*gpu_nodes(2, 8), claim("c", "default", aligned), user])
            self.assertIn(fact, json.dumps(result))

    def test_devices_that_are_left_out_are_reported_and_a_malformed_slice_is_named(self):
        objects = gpu_nodes(2)
        device = objects[-1]["spec"]["devices"][0]
        device["yetToBeInvented"] = True
        self.assertIn("a field that Berth does not know", json.dumps(self.result("simulate", objects)["unmodelled"]))
        device["attributes"]["index"] = {"int": "zero"}
        run = berth("simulate", "-f", self.write(objects))
        self.assertEqual(run.returncode, 2)
        self.assertIn("spec.devices[0].attributes.index.int: must be a whole number", run.stderr)


if __name__ == "__main__":
    main(needs_cluster=False)
