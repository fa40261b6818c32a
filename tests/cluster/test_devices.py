"""Device allocation against a real API server and claim controller, beside kube-scheduler and under failover."""

import os
import random
import signal
import threading
from collections import Counter

import device_selectors
import device_workloads
import selector_functions
from cases import manifest
from controlplane import ControlPlane, free_port, path_of, wait_for
from device_workloads import partition, partitioned_pool, share_of, shared_gpu
from devices import (API, FPGA, GPU, LINK, MODELS, NIC, NUMA, VERSIONS, G, claim, device_class, exactly, gpu, nic, pool,
                     wanted, within)
from harness import PATIENT_LEASE, ClusterTest, main, node, pod
from proxy import Proxy
from race import start_scheduler
from record import create_or_get
from workloads import HOST, ZONE

GATES = f"--feature-gates=DRAExtendedResource=true,DRADeviceTaints=true,{device_workloads.GATES}"
# Long enough that a busy machine does not depose a leader before the test does.
LEASE = ["--leader-elect=true", "--leader-elect-lease-duration=15s", "--leader-elect-renew-deadline=14s",
         "--leader-elect-retry-period=1s"]
CLAIMS = f"/apis/{API}/namespaces/default/resourceclaims"
ControlPlane.apiserver_flags = [GATES, "--runtime-config=resource.k8s.io/v1alpha3=true"]  # kube-scheduler needs both.


def gpu_node(name: str, count: int, **options) -> list[dict]:
    return [node(name, **options), *pool(GPU, name, [[gpu(i, MODELS[0], VERSIONS[0]) for i in range(count)]])]


def user(name: str, *claims: str, **spec) -> dict:
    return pod(name, resourceClaims=[{"name": each, "resourceClaimName": each} for each in claims], **spec)


def with_own_claim(name: str, request: dict | None = None, **spec) -> list[dict]:
    return [claim(name, "default", exactly(gpu=request or wanted(GPU))), user(name, name, **spec)]


def opaque(driver: str, **parameters) -> dict:
    """The test's JSON has spaces and unsorted keys, which the API server keeps and compares byte for byte."""
    return {"opaque": {"driver": driver, "parameters": {"kind": "Config", "note": "a < b", **parameters}}}


class DevicesTest(ClusterTest):
    controllers = ["resourceclaim-controller"]
    installs_crd = False

    def empty_cluster(self) -> None:
        super().empty_cluster()
        for path in (f"/apis/{API}/resourceslices", f"/apis/{API}/deviceclasses", CLAIMS[:-1] + "templates"):
            self.plane.call("DELETE", path)
        self.remove_claims()

    def remove_claims(self) -> None:
        wait_for(lambda: not self.plane.call("DELETE", CLAIMS)["items"], "end of the claims", step=0.2)

    def claims(self) -> dict[str, dict]:
        return {each["metadata"]["name"]: each for each in self.plane.call("GET", CLAIMS)["items"]}

    def devices(self) -> dict[str, list[str]]:
        """The allocated claims' devices. Fails if one is given twice."""
        found = {name: [f"{r['pool']}/{r['device']}" for r in each["status"]["allocation"]["devices"]["results"]]
                 for name, each in self.claims().items() if "allocation" in each["status"]}
        uses = Counter(device for devices in found.values() for device in devices)
        self.assertLessEqual(max(uses.values(), default=0), 1, found)
        return found

    def replica(self, data: str, *flags, **options):
        return self.start(*PATIENT_LEASE, f"--peer-listen=127.0.0.1:{free_port()}", *flags, data=data, **options)

    def holding_proxy(self, holds) -> tuple[Proxy, list, threading.Event]:
        """A proxy that keeps the requests for which `holds(method, path)` is true until the event is set."""
        proxy, held, release = Proxy(self.plane), [], threading.Event()
        proxy.rule = lambda method, path: holds(method, path) and (held.append(path) or not release.wait())
        self.addCleanup(release.set)
        return proxy, held, release

    def test_claims_from_templates_are_allocated_released_and_reused(self):
        template = manifest(API, "ResourceClaimTemplate", "two", "default",
                            spec={"spec": {"devices": exactly(gpu=wanted(GPU, 2))}})
        first, second = (pod(name, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "two"}])
                         for name in ("first", "second"))
        self.create(device_class(GPU), template, *gpu_node("only", 3), first)
        self.start()
        self.assertEqual(self.node_of("first", 90), "only")
        self.create(second)
        self.why_pending("second", "1 cannot allocate all claims. still not schedulable")
        self.plane.call("PATCH", path_of(first) + "/status", {"status": {"phase": "Succeeded"}})
        self.assertEqual(self.node_of("second"), "only")
        (name, devices), = self.devices().items()
        self.assertEqual((name[:7], devices), ("second-", ["only/gpu-0", "only/gpu-1"]))

    def test_a_shared_claim_gathers_its_pods_and_is_freed_with_the_last(self):
        shared = claim("shared", "default", exactly(gpu=wanted(GPU)) | {"config": [opaque(GPU)]})
        self.create(device_class(GPU), *gpu_node("a", 1), *gpu_node("b", 1), shared, user("first", "shared"))
        # kube-scheduler stores the config with its spaces, which Berth's later writes must keep.
        theirs = start_scheduler(self.plane, "kube")
        self.addCleanup(theirs.kill)
        place = self.node_of("first", 90)
        theirs.kill()
        self.start()
        others = [user(f"other-{i}", "shared") for i in range(5)]
        self.create(*others)
        self.eventually(self.split, {place: 6})
        self.assertEqual(len(self.claims()["shared"]["status"]["reservedFor"]), 6)
        for each in [user("first"), *others]:
            self.plane.remove(each)
        self.eventually(self.devices, {})
        elsewhere = "b" if place == "a" else "a"
        self.create(*(user(f"again-{i}", "shared", nodeSelector={HOST: elsewhere}) for i in range(3)))
        self.eventually(self.split, {elsewhere: 3})
        self.assertEqual(self.devices(), {"shared": [f"{elsewhere}/gpu-0"]})

    def test_an_unused_allocation_that_keeps_a_pod_from_its_node_is_given_up(self):
        stale = claim("stale", "default", exactly(gpu=wanted(GPU)))
        stale["metadata"]["finalizers"] = ["resource.kubernetes.io/delete-protection"]
        stale["status"] = {"allocation": {
            "devices": {"results": [{"request": "gpu", "driver": GPU, "pool": "a", "device": "gpu-0"}]},
            "nodeSelector": within("matchFields", "metadata.name", "a")}}
        self.create(device_class(GPU), *gpu_node("a", 1), *gpu_node("b", 1), stale,
                    user("mover", "stale", nodeSelector={HOST: "b"}))
        self.start()
        self.assertEqual(self.node_of("mover"), "b")
        self.assertEqual(self.devices(), {"stale": ["b/gpu-0"]})

    def test_a_taint_rule_of_the_alpha_api_keeps_devices_out_of_use_until_it_goes(self):
        rules = "/apis/resource.k8s.io/v1alpha3/devicetaintrules"
        spec = {"deviceSelector": {"pool": "only"}, "taint": {"key": "sick", "effect": "NoSchedule"}}
        self.plane.call("POST", rules, {"metadata": {"name": "sick"}, "spec": spec})
        self.addCleanup(self.find, rules, "DELETE")
        self.create(device_class(GPU), *gpu_node("only", 1), *with_own_claim("job"))
        self.start()
        self.why_pending("job", "cannot allocate all claims")
        self.find(rules, "DELETE")
        self.node_of("job")

    def written_by(self, start, objects: list[dict]) -> dict:
        """What a scheduler writes to the claims and pods, without names and UIDs that differ between runs."""
        scheduler = start()
        self.addCleanup(scheduler.kill)
        written = {}
        for each in objects:
            self.create(each)
            if each["kind"] == "Pod":
                name = each["metadata"]["name"]
                written[name] = [self.node_of(name, 90)]
                mappings = self.get(name)["status"].get("extendedResourceClaimStatus", {}).get("requestMappings", [])
                written[name] += sorted(tuple(mapping.values()) for mapping in mappings)
        for name, each in self.claims().items():
            users = [(consumer["resource"], consumer["name"]) for consumer in each["status"]["reservedFor"]]
            # The API asks for a copy of the tolerations in each result, which v1.34.3's gated code does not write.
            for result in each["status"]["allocation"]["devices"].get("results", []):
                result.pop("tolerations", None)
                if "shareID" in result:
                    result["shareID"] = "some UUID"
            each["status"]["allocation"].pop("allocationTimestamp", None)
            written["claim " + name.split("-extended-resources-")[0]] = [
                each["metadata"]["finalizers"], each["spec"], each["status"]["allocation"], users]
        scheduler.kill()
        for each in objects:
            if each["kind"] == "Pod":
                self.plane.remove(each)
        self.remove_claims()
        return written

    def assert_writes_what_kube_scheduler_writes(self, objects: list[dict]) -> dict:
        theirs = self.written_by(lambda: start_scheduler(self.plane, "kube", flags=[GATES]), objects)
        self.maxDiff = None
        self.assertEqual(self.written_by(self.start, objects), theirs)
        return theirs

    def test_status_config_and_selector_equal_kube_schedulers(self):
        def plain(*names: str) -> list[list[dict]]:
            return [[{"name": name} for name in names]]

        sick = gpu(8, MODELS[3], VERSIONS[0]) | {"taints": [{"key": "sick", "effect": "NoSchedule"}]}
        zone, rack = within("matchExpressions", ZONE, "a", "b"), within("matchExpressions", "rack", "r")
        rack["nodeSelectorTerms"][0]["matchExpressions"] += zone["nodeSelectorTerms"][0]["matchExpressions"]
        self.create(device_class(GPU, config=[opaque(GPU, a=1), opaque(GPU, b=2)]), device_class(NIC),
                    device_class(FPGA, config=[opaque(FPGA)]), device_class(LINK), node("only", rack="r"),
                    *pool(GPU, "only", [[sick, *(gpu(i, MODELS[0], VERSIONS[0]) for i in range(8))]]),
                    *pool(NIC, "only", [[nic(0, 2)]]), *pool(FPGA, "zone", plain("f0", "f1", "f2"), nodeSelector=zone),
                    *pool(LINK, "rack", plain("near"), nodeSelector=rack),
                    *pool("wan.example.com", "all", plain("far"), allNodes=True), device_class("wan.example.com"))
        choice = {"name": "work",
                  "firstAvailable": [{"name": "big", **wanted(GPU, 9)}, {"name": "small", **wanted(GPU, 2)}]}
        scoped = [{"requests": names, **opaque(GPU, scope=i)}
                  for i, names in enumerate([["work"], ["work/big"], ["work/small", "extra"], []])]
        tolerant = wanted(GPU, 1, f"{G}.index == 8") | {"tolerations": [{"key": "sick", "operator": "Exists"}]}
        specs = {
            "aligned": exactly(gpu=wanted(GPU, 2), nic=wanted(NIC)) | {"constraints": [{"matchAttribute": NUMA}]},
            "choice": {"requests": [choice, *exactly(extra=wanted(GPU))["requests"]], "config": scoped},
            "joined": exactly(one=wanted(FPGA), link=wanted(LINK), two=wanted(FPGA)),
            "anywhere": exactly(wan=wanted("wan.example.com")),
            "mixed": exactly(far=wanted(FPGA), near=wanted(GPU)),
            "tolerant": exactly(gpu=tolerant),
            "empty": {"config": [opaque(GPU)]}}
        self.assert_writes_what_kube_scheduler_writes(
            [each for name, spec in specs.items() for each in (claim(name, "default", spec), user(name, name))])

    def test_a_class_serves_an_extended_resource_as_in_kube_scheduler(self):
        def asking(name: str, place: str, *counts: int) -> dict:
            made = pod(name, nodeSelector={HOST: place})
            made["spec"]["containers"] = [
                {"name": f"c{i}", "image": "x", "resources": {"limits": {"cpu": "1", "example.com/gpu": str(count)}}}
                for i, count in enumerate(counts)]
            return made

        legacy = node("legacy")
        legacy["status"]["allocatable"]["example.com/gpu"] = "2"
        self.create(device_class(GPU, extendedResourceName="example.com/gpu"), *gpu_node("modern", 4), legacy)
        written = self.assert_writes_what_kube_scheduler_writes([asking("two", "modern", 2, 1), asking("old", "legacy", 2)])
        self.assertEqual(sorted(written), ["claim two", "old", "two"])

    def frozen_leader(self, holds, successor_is_warm: bool):
        """The leader gives both GPUs away and freezes with its claim writes on their way. Others then want them."""
        proxy, held, release = self.holding_proxy(holds)
        self.create(device_class(GPU), *gpu_node("only", 2))
        leader = self.replica("leader", kubeconfig=proxy.kubeconfig)
        leader.says("scheduling, after")
        if successor_is_warm:
            self.replica("successor").says("following the leader")
        self.create(*with_own_claim("early-0"), *with_own_claim("early-1"))
        wait_for(lambda: len(held) == 2, "held claim writes")
        leader.signal(signal.SIGSTOP)
        for name in ("early-0", "early-1"):
            self.plane.remove(user(name))
        self.create(*with_own_claim("late-0"), *with_own_claim("late-1"))
        if not successor_is_warm:
            self.replica("successor")
        self.eventually(self.split, {"only": 2})
        release.set()
        wait_for(lambda: sum(method == "PATCH" and path in held and holds(method, path)
                             for method, path, _ in list(proxy.log)) >= 2, "answers to the late writes")
        leader.signal(signal.SIGCONT)
        self.assertEqual(leader.popen.wait(60), 1)
        self.assertEqual(sorted(self.devices()), ["late-0", "late-1"])
        # Nothing has leaked: both devices can be had again.
        for name in ("late-0", "late-1"):
            self.plane.remove(user(name))
        self.create(*with_own_claim("last-0"), *with_own_claim("last-1"))
        self.eventually(self.split, {"only": 2})
        self.assertEqual(sorted(self.devices()), ["last-0", "last-1"])

    def test_a_frozen_leaders_late_allocations_are_fenced_by_a_successor_with_no_ledger(self):
        self.frozen_leader(lambda _, path: "/resourceclaims/" in path and path.endswith("/status"), False)

    def test_a_frozen_leaders_late_first_writes_lead_to_no_allocation(self):
        self.frozen_leader(lambda method, path: method == "PATCH" and "/resourceclaims/" in path, True)

    def test_a_kill_between_the_claims_write_and_the_binding_loses_no_device(self):
        proxy, held, _ = self.holding_proxy(lambda _, path: path.endswith("/binding"))
        self.create(device_class(GPU), *gpu_node("only", 2), *with_own_claim("stays"), *with_own_claim("goes"))
        scheduler = self.start(kubeconfig=proxy.kubeconfig)
        wait_for(lambda: len(held) == 2, "held Bindings")
        scheduler.kill()
        before = self.devices()
        self.plane.remove(user("goes"))
        self.create(*with_own_claim("next"))
        self.start()
        self.eventually(self.split, {"only": 2})
        self.assertEqual(self.devices(), {"stays": before["stays"], "next": before["goes"]})

    def results(self) -> dict[str, dict]:
        """The one result of each allocated claim."""
        return {name: each["status"]["allocation"]["devices"]["results"][0]
                for name, each in self.claims().items() if "allocation" in each["status"]}

    def bound(self) -> list[str]:
        return sorted(each["metadata"]["name"] for each in self.plane.pods() if "nodeName" in each["spec"])

    def test_shares_and_partitions_equal_kube_schedulers(self):
        self.create(device_class(GPU), node("shared"), node("parts"), *partitioned_pool("parts", 1),
                    *pool(GPU, "shared", [[shared_gpu("shared", 0)]]))
        wishes = [*(("shared", each) for each in (share_of("1"), wanted(GPU), share_of("30500Mi"), share_of("39Gi"))),
                  *(("parts", partition(each)) for each in ("1g", "3g", "2g"))]
        self.assert_writes_what_kube_scheduler_writes(
            [each for i, (place, request) in enumerate(wishes)
             for each in with_own_claim(f"pod-{i}", request, nodeSelector={HOST: place})])

    def killed_between_announcing_and_allocating(self, early: dict, fitting: dict, too_large: dict) -> dict[str, dict]:
        """The leader dies with a status write on its way. A successor with no ledger cannot fence it at first."""
        def is_status(_, path: str) -> bool:
            return path.endswith("/resourceclaims/early/status")

        proxy, held, release = self.holding_proxy(is_status)
        self.create(*with_own_claim("early", early))
        leader = self.start(kubeconfig=proxy.kubeconfig, data="leader")
        wait_for(lambda: held, "held status write")
        leader.kill()
        self.plane.remove(user("early"))
        second, _, _ = self.holding_proxy(lambda method, path: method == "PATCH" and path.endswith("/resourceclaims/early"))
        self.create(*with_own_claim("large", too_large))
        self.start(kubeconfig=second.kubeconfig, data="successor")
        self.why_pending("large", "cannot allocate all claims")
        self.create(*with_own_claim("fitting", fitting))
        self.eventually(self.bound, ["fitting"])
        # The late write lands, the claim controller sees that its pod has gone, and only then is there room.
        release.set()
        self.eventually(self.bound, ["fitting", "large"])
        self.assertEqual(sorted(self.results()), ["fitting", "large"])
        return self.results()

    def test_a_killed_leaders_announced_share_keeps_its_amount(self):
        self.create(device_class(GPU), node("only"), *pool(GPU, "only", [[shared_gpu("only", 0)]]))
        results = self.killed_between_announcing_and_allocating(share_of("50Gi"), share_of("30Gi"), share_of("40Gi"))
        self.assertEqual({name: each["consumedCapacity"]["memory"] for name, each in results.items()},
                         {"fitting": "30Gi", "large": "40Gi"})

    def test_a_killed_leaders_announced_partition_keeps_its_counters(self):
        self.create(device_class(GPU), node("only"), *partitioned_pool("only", 1))
        results = self.killed_between_announcing_and_allocating(partition("2g"), partition("3g"), partition("4g"))
        self.assertEqual({name: each["device"] for name, each in results.items()},
                         {"fitting": "gpu-0-3g-4", "large": "gpu-0-4g-0"})

    def test_a_successor_goes_on_waiting_for_binding_conditions(self):
        def report(name: str, condition: str) -> None:
            met = {"type": condition, "status": "True", "reason": "Test", "message": "",
                   "lastTransitionTime": "2026-01-01T00:00:00Z"}
            status = {key: self.results()[name][key] for key in ("driver", "pool", "device")} | {"conditions": [met]}
            self.plane.call("PATCH", f"{CLAIMS}/{name}/status", {"status": {"devices": [status]}})

        conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"], "bindsToNode": True}
        self.create(device_class(GPU), node("only"), *with_own_claim("good"), *with_own_claim("bad"),
                    *pool(GPU, "fabric", [[{"name": f"gpu-{i}", **conditions} for i in range(2)]], allNodes=True))
        leader = self.start(data="leader")
        self.eventually(lambda: sorted(self.results()), ["bad", "good"])
        events = "/api/v1/namespaces/default/events?fieldSelector=reason%3DBindingConditionsPending"
        wait_for(lambda: self.find(events)["items"], "event about the wait")
        leader.kill()
        before = self.results()
        self.start(data="successor").says("scheduling, after")
        report("bad", "Failed")
        wait_for(lambda: "devices" not in (status := self.claims()["bad"]["status"]) and "allocation" in status,
                 "new allocation")
        self.assertEqual((self.bound(), self.results()["good"]), ([], before["good"]))
        report("good", "Attached")
        self.eventually(self.bound, ["good"])
        report("bad", "Attached")
        self.eventually(self.bound, ["bad", "good"])

    def test_beside_kube_scheduler_no_bound_pod_shares_a_gpu(self):
        self.create(device_class(GPU), *(each for i in range(6) for each in gpu_node(f"n-{i}", 8)))
        theirs = start_scheduler(self.plane, "kube", flags=[GATES])
        self.addCleanup(theirs.kill)
        self.start(profiles=[{"schedulerName": "berth"}]).says("scheduling, after")
        self.create(pod("probe"))
        self.node_of("probe", 90)
        made = [with_own_claim(f"pod-{i}", schedulerName=("berth", "default-scheduler")[i % 2]) for i in range(48)]
        self.create(*(own for own, _ in made))
        self.create(*(each for _, each in made))
        self.eventually(self.split, {"n": 49}, 90)
        self.assertEqual(len(self.devices()), 48)

    def test_parallel_replicas_give_each_device_once(self):
        self.create(device_class(GPU), *(each for i in range(3) for each in gpu_node(f"n-{i}", 4)))
        self.replica("leader", "--parallel").says("scheduling, after")
        self.replica("follower", "--parallel").says("following the leader")
        self.create(*(each for i in range(20) for each in with_own_claim(f"pod-{i}")))
        self.eventually(self.split, {"n": 12, "pending": 8})
        places = {name: devices[0].split("/")[0] for name, devices in self.devices().items()}
        self.assertEqual(places, {p["metadata"]["name"]: p["spec"]["nodeName"]
                                  for p in self.plane.pods("fieldSelector=spec.nodeName!%3D,metadata.namespace%3Ddefault")})

    def test_a_server_without_the_api_is_served_as_before(self):
        proxy = Proxy(self.plane)
        proxy.rule = lambda _, path: path.startswith("/apis/resource.k8s.io") and (404, {}, b"404 page not found")
        self.create(node("only"), pod("plain"), user("device", "gpu"))
        self.start(kubeconfig=proxy.kubeconfig)
        self.assertEqual(self.node_of("plain"), "only")
        self.why_pending("device", "Berth sees no DeviceClass")

    def compare_selectors(self, texts: dict[str, str]) -> dict:
        """Returns the answers for those that the API server accepts, which must be the same from both schedulers."""
        objects = device_selectors.cluster()
        for each in objects:
            create_or_get(self.plane, each)
        self.addCleanup(self.find, f"/api/v1/namespaces/{device_selectors.NAMESPACE}/pods?gracePeriodSeconds=0", "DELETE")
        theirs = device_selectors.ask_kube_scheduler(self.plane, texts)
        objects += [each for name in theirs for each in device_selectors.probe(name, texts[name])]
        ours = device_selectors.answers_in(self.result("explain", {"apiVersion": "v1", "kind": "List", "items": objects}))
        differences = [f"{texts[name]}\n  kube-scheduler: {theirs[name]}\n  Berth: {ours[name]}"
                       for name in theirs if ours[name] != theirs[name]]
        self.assertFalse(differences, "\n" + "\n".join(differences))
        return theirs

    def test_generated_selectors_select_what_they_do_in_kube_scheduler(self):
        """$BERTH_SEED is the first seed, and $BERTH_SEEDS the number of expressions."""
        first = int(os.environ.get("BERTH_SEED", "0"))
        texts = {f"seed-{seed}": device_selectors.expression(random.Random(seed))
                 for seed in range(first, first + int(os.environ.get("BERTH_SEEDS", "200")))}
        theirs = self.compare_selectors(texts)
        kinds = Counter("error" if isinstance(each, str) else "some" if 0 < len(each) < 8 else "all or none"
                        for each in theirs.values())
        print(f"{len(theirs)} of {len(texts)} expressions were accepted: {dict(kinds)}")
        self.assertGreater(len(theirs), len(texts) * 0.7)
        self.assertEqual(len(kinds), 3)

    def test_the_library_functions_of_selectors_give_what_they_do_in_kube_scheduler(self):
        texts = {f"call-{i}": selector_functions.selector_showing(call)
                 for i, call in enumerate(selector_functions.calls())}
        self.assertEqual(self.compare_selectors(texts).keys(), texts.keys())


if __name__ == "__main__":
    main()
