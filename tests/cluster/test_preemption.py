"""Preemption, the guarantee for critical pods, volumes and extenders, against the real controllers."""

from controlplane import path_of, wait_for
from extender import Extender
from harness import ClusterTest, controller, main, node, pod
from proxy import Proxy
from workloads import HOST, ZONE

GUARANTEE = [{"plugins": {"multiPoint": {"enabled": [{"name": "CriticalPodGuarantee"}]}}}]
CRITICAL = {"priorityClassName": "system-cluster-critical"}
SLOW = {"terminationGracePeriodSeconds": 600}


def named(api_version: str, kind: str, name: str, **body) -> dict:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}


def claim(name: str, storage_class: str) -> dict:
    return named("v1", "PersistentVolumeClaim", name, spec={
        "storageClassName": storage_class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})


def volume(name: str, storage_class: str, size: str, host: str, **spec) -> dict:
    term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [host]}]}
    return named("v1", "PersistentVolume", name, spec={
        "storageClassName": storage_class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size},
        "local": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}, **spec})


def user_of(name: str) -> dict:
    return pod(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])


class PreemptionTest(ClusterTest):
    controllers = ["daemonset", "persistentvolume-binder"]

    def names(self, terminating: bool = False) -> set[str]:
        return {p["metadata"]["name"] for p in self.plane.pods() if ("deletionTimestamp" in p["metadata"]) == terminating}

    def test_a_nomination_holds_its_room_while_the_victim_leaves(self):
        proxy = Proxy(self.plane)
        self.create(node("only", "4"), pod("victim", 3000, nodeName="only", **SLOW), pod("urgent", 4000, **CRITICAL))
        self.start(kubeconfig=proxy.kubeconfig)
        self.eventually(lambda: self.get("urgent")["status"].get("nominatedNodeName"), "only")
        self.eventually(lambda: self.names(terminating=True), {"victim"})
        conditions = self.get("victim")["status"]["conditions"]
        self.assertIn(("DisruptionTarget", "PreemptionByScheduler"), [(c["type"], c.get("reason")) for c in conditions])
        self.create(pod("opportunist", 500))
        self.why_pending("opportunist", "Insufficient cpu")
        self.plane.remove(pod("victim"))
        self.assertEqual(self.node_of("urgent"), "only")
        self.assertEqual(proxy.statuses("DELETE", "/victim"), [200])
        self.eventually(lambda: "Preempted" in self.kubectl("get", "events"), True)

    def test_a_deleted_nominee_frees_its_room(self):
        self.create(node("only", "4"), pod("victim", 3000, nodeName="only", **SLOW), pod("urgent", 4000, **CRITICAL),
                    pod("small", 500))
        self.start()
        self.why_pending("small")
        self.plane.remove(pod("urgent"))
        self.assertEqual(self.node_of("small"), "only")

    def test_a_critical_daemonset_gets_onto_every_full_node_with_the_fewest_victims(self):
        sizes = [1500, 1000, 500, 500, 500]
        self.create(*(node(f"n{i}-x", "4") for i in range(10)))
        self.create(
            *(pod(f"filler-{i}-{j}", cpu, "filler", nodeName=f"n{i}-x") for i in range(10) for j, cpu in enumerate(sizes))
        )
        self.start(profiles=GUARANTEE)
        self.create(controller("DaemonSet", pod("agent", 500, "agent", priorityClassName="system-node-critical")))
        self.eventually(lambda: self.split(self.plane.pods("labelSelector=app%3Dagent")), {f"n{i}": 1 for i in range(10)})
        self.assertEqual(self.split(self.plane.pods("labelSelector=app%3Dfiller")), {f"n{i}": 4 for i in range(10)})

    def test_the_guarantee_clears_a_zone_and_keeps_it_clear(self):
        apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}}]}}
        self.create(node("a"), node("b"), node("c"), pod("on-a", nodeName="a", **SLOW), pod("on-b", nodeName="b", **SLOW),
                    pod("bystander", app="other", nodeName="a"), pod("critical", app="dns", affinity=apart, **CRITICAL))
        plain = self.start()
        self.why_pending("critical", "preemption: 0/3")
        plain.kill()
        self.assertEqual(self.names(terminating=True), set())
        self.start(profiles=GUARANTEE)
        self.eventually(lambda: self.names(terminating=True), {"on-a", "on-b"})
        self.plane.remove(pod("on-a"))
        self.create(pod("replacement"))
        self.why_pending("replacement", "being cleared for a critical pod")
        self.plane.remove(pod("on-b"))
        self.node_of("critical")
        self.assertEqual(self.names(), {"critical", "bystander", "replacement"})

    def test_claims_wait_for_their_first_consumer_and_hold_up_nobody(self):
        late = {"volumeBindingMode": "WaitForFirstConsumer"}
        self.create(named("storage.k8s.io/v1", "StorageClass", "local", provisioner="kubernetes.io/no-provisioner", **late),
                    named("storage.k8s.io/v1", "StorageClass", "made", provisioner="disk.example.com", **late))
        self.create(node("a"), node("b"), volume("large", "local", "9Gi", "b"), volume("snug", "local", "2Gi", "b"),
                    claim("static", "local"), claim("dynamic", "made"), user_of("dynamic"))
        self.start()

        def stored(name):
            return self.plane.call("GET", path_of(claim(name, "")))

        chosen = wait_for(lambda: stored("dynamic")["metadata"].get("annotations", {}).get(
            "volume.kubernetes.io/selected-node"), "selected node")
        self.eventually(lambda: self.find(path_of(volume("snug", "", "", "")))["status"]["phase"], "Available")
        self.create(user_of("static"))
        self.assertEqual((self.node_of("static"), stored("static")["spec"]["volumeName"]), ("b", "snug"))
        self.assertNotIn("nodeName", self.get("dynamic")["spec"])
        reference = {"namespace": "default", "name": "dynamic", "uid": stored("dynamic")["metadata"]["uid"]}
        self.create(volume("provisioned", "made", "1Gi", chosen, claimRef=reference))
        self.assertEqual(self.node_of("dynamic"), chosen)

    def test_a_pod_with_resource_claims_is_told_why_it_waits(self):
        self.create(node("only"), pod("device", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
        self.start()
        self.why_pending("device", "Berth sees no DeviceClass")

    def test_an_extender_binds(self):
        def bind(request):
            self.plane.call("POST", f"/api/v1/namespaces/{request['PodNamespace']}/pods/{request['PodName']}/binding",
                            {"metadata": {"name": request["PodName"], "annotations": {"bound-by": "extender"}},
                             "target": {"name": request["Node"]}})
            return {}

        extender = self.enterContext(Extender(bind=bind, filter=lambda request: {
            "Nodes": {"items": [each for each in request["Nodes"]["items"] if each["metadata"]["name"] == "b"]}}))
        self.create(node("a"), node("b"), node("c"), pod("one"))
        self.start(extenders=[{"urlPrefix": extender.url, "filterVerb": "filter", "bindVerb": "bind"}])
        self.assertEqual(self.node_of("one"), "b")
        self.assertEqual(self.get("one")["metadata"]["annotations"]["bound-by"], "extender")


if __name__ == "__main__":
    main()
