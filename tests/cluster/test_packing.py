"""Consolidation and Defragmentation with the real Deployment, StatefulSet, claim and disruption controllers.

$DESCHEDULER and $CLUSTER_AUTOSCALER name the real programs. Without the second, a stand-in with its rules runs.
"""

import os
import random
import threading
import time
import unittest
from collections import Counter

import devices
from autoscalers import UNNEEDED_SECONDS, autoscaler, ready_node
from controlplane import free_port, path_of, program, wait_for
from harness import PATIENT_LEASE, ROOT, ClusterTest, config, controller, main, node, pod
from manifests import budget, deployment
from proxy import Proxy
from scattered import profile

EAGER = {"minAge": "0s", "interval": "1s", "movesPerMinute": 6000}
MOST_ALLOCATED = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
NO_SPREADING = {"name": "PodTopologySpread", "args": {"defaultingType": "List", "defaultConstraints": []}}


class PackingTest(ClusterTest):
    controllers = ["deployment", "replicaset", "statefulset", "disruption", "resourceclaim-controller", "garbagecollector"]

    def setUp(self) -> None:
        super().setUp()
        self.run_kubelets()
        self.addCleanup(self.find, "/apis/policy/v1/namespaces/default/poddisruptionbudgets", "DELETE")

    def hosts(self) -> Counter:
        return Counter(each["spec"]["nodeName"] if each["status"]["phase"] == "Running" else "pending"
                       for each in self.plane.pods())

    def scatter(self, workloads: list[dict]) -> None:
        """The default profile spreads the pods, one workload after another, and then stops."""
        spreader, count = self.start(data="spreader"), 0
        for each in workloads:
            self.create(each)
            count += each["spec"]["replicas"]
            self.eventually(lambda: (self.hosts().total(), self.hosts()["pending"]), (count, 0))
        spreader.kill()

    def evicted(self, *proxies: Proxy) -> list[str]:
        return [path.split("/")[-2] for proxy in proxies for _, path, status in list(proxy.log)
                if path.endswith("/eviction") and status < 300]

    def events(self, reason: str) -> list[str]:
        events = self.find("/apis/events.k8s.io/v1/events")["items"]
        return [each["note"] for each in events if each["reason"] == reason]

    def replica(self, data: str, proxy: Proxy):
        return self.start(*PATIENT_LEASE, "--parallel", f"--peer-listen=127.0.0.1:{free_port()}", data=data,
                          kubeconfig=proxy.kubeconfig, profiles=profile("Consolidation", **EAGER))

    def test_a_successor_finishes_the_plan_of_a_leader_that_was_killed(self):
        self.create(*(node(f"n-{i}", "16") for i in range(4)), budget(maxUnavailable=1))
        self.scatter([deployment("web", 8), controller("StatefulSet", pod("db", 1000, "db"), replicas=4)])
        before = {each["metadata"]["uid"]: each["spec"]["nodeName"] for each in self.plane.pods()}
        self.assertEqual(set(self.hosts().values()), {3})
        first, second, is_stuck = Proxy(self.plane), Proxy(self.plane), threading.Event()

        def lose_the_second_eviction(method: str, path: str):
            if path.endswith("/eviction") and self.evicted(first):
                is_stuck.set()
                threading.Event().wait()

        first.rule = lose_the_second_eviction
        leader = self.replica("leader", first)
        self.assertTrue(is_stuck.wait(60))
        standbys = {data: self.replica(data, second) for data in ("one", "two")}
        for each in standbys.values():
            each.says("following the leader")
        leader.kill()
        self.eventually(lambda: list(self.hosts().values()), [12])
        time.sleep(2)
        stayed = [each for each in self.plane.pods() if each["metadata"]["uid"] in before]
        self.assertEqual((len(self.evicted(first, second)), len(stayed), self.events("MoveFailed")), (9, 3, []))
        self.assertEqual(len(self.events("MovingPods")), 3)
        self.assert_ledger_is_clean(next(data for data, each in standbys.items() if "scheduling, after" in each.log()))

    def test_pods_with_claims_make_way_and_a_dry_run_only_says_so(self):
        def template(name: str, count: int) -> dict:
            return {"apiVersion": devices.API, "kind": "ResourceClaimTemplate", "metadata": {"name": name},
                    "spec": {"spec": {"devices": devices.exactly(gpu=devices.wanted(devices.GPU, count))}}}

        def claims(name: str) -> list[dict]:
            return [{"name": "gpus", "resourceClaimTemplateName": name}]

        self.create(devices.device_class(devices.GPU), template("one", 1), template("two", 2))
        for name in ("n-0", "n-1"):
            self.create(node(name, "8"), *devices.pool(devices.GPU, name, [[{"name": "gpu-0"}, {"name": "gpu-1"}]]))
        self.scatter([deployment("small", 2, resourceClaims=claims("one"))])
        self.create(pod("large", app="large", resourceClaims=claims("two")))
        proxy = Proxy(self.plane)
        dry = self.start(kubeconfig=proxy.kubeconfig,
                         profiles=profile("Defragmentation", "Fragmentation", dryRun=True, **EAGER))
        self.assertIn("so that pod default/large has room", wait_for(lambda: self.events("WouldMovePods"), "event")[0])
        dry.kill()
        self.assertEqual(self.evicted(proxy), [])
        self.start(kubeconfig=proxy.kubeconfig, profiles=profile("Defragmentation", "Fragmentation", **EAGER))
        freed = self.node_of("large")
        self.eventually(self.hosts, {"n-0": 2, "n-1": 2} | {freed: 1})
        self.assertEqual(len(self.evicted(proxy)), 1)

    def test_an_autoscaler_removes_the_emptied_nodes_and_buys_none_back(self):
        def nodes() -> set[str]:
            return {each["metadata"]["name"] for each in self.find("/api/v1/nodes")["items"]}

        self.start(profiles=profile("Consolidation", dryRun=True))
        self.enterContext(autoscaler(self.plane, "8", drains=False))
        self.create(ready_node("od-0", "1", "od"), filler := deployment("filler", 4, 6000))
        self.eventually(lambda: (len(self.hosts()), self.hosts()["pending"]), (4, 0))
        self.create(deployment("web", 4, 2000))
        self.eventually(lambda: list(self.hosts().values()), [2] * 4)
        self.plane.remove(filler)
        self.eventually(lambda: list(self.hosts().values()), [1] * 4)
        bought, proxy = nodes(), Proxy(self.plane)
        self.processes[0].kill()
        self.start(kubeconfig=proxy.kubeconfig, profiles=profile("Consolidation", **EAGER))
        seen = set()
        self.eventually(lambda: seen.update(nodes()) or len(nodes()), 2)
        time.sleep(UNNEEDED_SECONDS)
        self.assertEqual((list(self.hosts().values()), len(nodes()), len(self.evicted(proxy))), ([4], 2, 3))
        self.assertEqual(seen | nodes(), bought)

    def eviction_count(self) -> int:
        lines = self.plane.call("GET", "/metrics").splitlines()
        return sum(int(line.split()[-1]) for line in lines
                   if line.startswith('apiserver_request_total{code="201"') and 'subresource="eviction"' in line)

    def scatter_at_random(self, seed: int, nodes: int) -> int:
        """Services of unlike pods take about two fifths of the nodes. Returns the number of pods."""
        rng, free = random.Random(seed), {f"n-{i}": 16_000 for i in range(nodes)}
        self.create(*(ready_node(name, "16", "all") for name in free))
        homes = {}
        while sum(free.values()) > 0.6 * 16_000 * nodes:
            name, size = f"app{len(homes)}", rng.choice((250, 500, 1000, 2000, 4000))
            for _ in range(rng.randint(2, 8)):
                homes.setdefault(name, []).append(host := rng.choice([each for each in free if free[each] >= size]))
                free[host] -= size
            self.create(deployment(name, len(homes[name]), size))
        self.eventually(lambda: len(self.plane.pods()), count := sum(map(len, homes.values())))
        for each in self.plane.pods():
            target = {"name": homes[each["metadata"]["labels"]["app"]].pop()}
            self.plane.call("POST", path_of(each) + "/binding",
                            {"metadata": {"name": each["metadata"]["name"]}, "target": target})
        return count

    def deschedule(self, threshold: int, is_ready) -> None:
        """Makes passes, each once all pods are ready again, until one evicts nothing or there have been six."""
        plugins = {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}}
        file = self.write(config(clientConnection={"kubeconfig": str(self.plane.kubeconfig)},
                                 profiles=[{"plugins": plugins, "pluginConfig": [MOST_ALLOCATED, NO_SPREADING]}]),
                          "kube.json")
        scheduler = self.spawn(program("kube-scheduler"), f"--config={file}", "--leader-elect=false", "--secure-port=0")
        rules = self.write({"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": [{
            "name": "pack", "plugins": {"balance": {"enabled": ["HighNodeUtilization"]}},
            "pluginConfig": [{"name": "DefaultEvictor", "args": {"nodeFit": True}},
                             {"name": "HighNodeUtilization", "args": {"thresholds": {"cpu": threshold}}}]}]}, "policy.json")
        for _ in range(6):
            before = self.eviction_count()
            run = self.spawn(os.environ["DESCHEDULER"], f"--kubeconfig={self.plane.kubeconfig}",
                             f"--policy-config-file={rules}", "--bind-address=127.0.0.1", f"--secure-port={free_port()}",
                             "--client-connection-qps=200", "--client-connection-burst=200")
            self.assertEqual(run.popen.wait(120), 0, run.log()[-2000:])
            self.eventually(is_ready, True)
            if self.eviction_count() == before:
                break
        scheduler.kill()

    def consolidate(self, is_ready) -> None:
        eager = "\n      ".join(f"{name}: {value}" for name, value in EAGER.items())
        file = self.write((ROOT / "examples/consolidate.yaml").read_text().replace("dryRun: false", eager), "berth.yaml")
        scheduler, counts = self.start(f"--config={file}", f"--kubeconfig={self.plane.kubeconfig}"), []
        scheduler.says("scheduling, after")
        while len(counts) < 2 or counts[-1] != counts[-2]:
            time.sleep(4)
            self.eventually(is_ready, True)
            counts.append(self.eviction_count())
        scheduler.kill()

    @unittest.skipUnless(os.environ.get("DESCHEDULER"), "$DESCHEDULER is not set")
    def test_no_fewer_nodes_are_emptied_than_by_the_descheduler_and_with_fewer_evictions(self):
        def is_ready() -> bool:
            hosts = self.hosts()
            return (hosts.total(), hosts["pending"]) == (pods, 0)

        nodes, outcomes = 24, {}
        for threshold in (None, 30, 40, 50, 60):
            pods = self.scatter_at_random(int(os.environ.get("BERTH_SEED", 0)), nodes)
            self.eventually(is_ready, True)
            in_use, before = len(self.hosts()), self.eviction_count()
            self.deschedule(threshold, is_ready) if threshold else self.consolidate(is_ready)
            outcomes[threshold] = in_use - len(self.hosts()), before - self.eviction_count()
            print(f"{f'The descheduler under {threshold}%' if threshold else 'Berth'} empties {outcomes[threshold][0]} of "
                  f"{in_use} nodes, and evicts {-outcomes[threshold][1]} of {pods} pods.")
            self.empty_cluster()
        own = outcomes.pop(None)
        self.assertGreater(own, max(outcomes.values()))


if __name__ == "__main__":
    main()
