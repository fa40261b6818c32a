"""Two more families of cases: pods' life cycles, and claims that wait for their first consumer."""

import cases
from cases import APPS, DRIVER, PRIORITIES, Case, Generator, manifest
from workloads import HOST, ZONE

OVERHEAD = {"cpu": "250m", "memory": "120Mi"}


class Lifecycle(Generator):
    """Overhead, pod-level resources, resizes, terminating and nominated pods, and controllers' default spreading."""

    def __init__(self, seed: int) -> None:
        super().__init__(["everything", "spread", "preemption", "resources"][seed // 2 % 4], 1_000_000 + seed)

    def case(self) -> Case:
        case = super().case()
        owners = [manifest("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead={"podFixed": OVERHEAD})]
        for app in APPS:
            template = {"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "c", "image": "x"}]}}
            selector = {"app": app} if app == "cache" else {"matchLabels": {"app": app}}
            owners.append(manifest(*self.owner_kind(app), app, "shop",
                                   spec={"replicas": 0, "selector": selector, "template": template}))
        case.objects = case.objects[:8] + owners + case.objects[8:] + [self.nominee(i) for i in range(3)]
        return case

    @staticmethod
    def owner_kind(app: str) -> tuple[str, str]:
        return {"db": ("apps/v1", "StatefulSet"), "cache": ("v1", "ReplicationController")}.get(
            app, ("apps/v1", "ReplicaSet")
        )

    def pod(self, name: str) -> dict:
        pod = super().pod(name)
        if self.chance(0.25):
            pod["spec"] |= {"runtimeClassName": "sandbox", "overhead": OVERHEAD}
        if self.chance(0.25):
            pod["spec"].pop("initContainers", None)
            small = [{}, {"requests": {"cpu": "200m"}}, {"requests": {"cpu": "100m", "memory": "64Mi"}}]
            pod["spec"]["containers"] = [pod["spec"]["containers"][0] | {"resources": self.pick(small)}]
            amounts = {"cpu": self.pick(["4", "3900m"] if name.startswith("probe") else ["500m", "2"]), "memory": "3Gi"}
            pod["spec"]["resources"] = {self.pick(["requests", "limits"]): {k: amounts[k] for k in self.some(amounts)}}
        if pod["metadata"]["namespace"] == "shop" and self.chance(0.7):
            app = pod["metadata"]["labels"]["app"]
            api_version, kind = self.owner_kind(app)
            pod["metadata"]["ownerReferences"] = [
                {"apiVersion": api_version, "kind": kind, "name": app, "uid": app, "controller": True}]
        return pod

    def running_pod(self, index: int) -> dict:
        pod = super().running_pod(index)
        if self.chance(0.3):
            def amounts():
                return {"cpu": self.pick(["50m", "900m", "2"]), "memory": self.pick(["64Mi", "3Gi"])}

            pod["status"]["containerStatuses"] = [{
                "name": "c0", "image": "x", "imageID": "x", "ready": True, "restartCount": 0,
                "resources": {"requests": amounts()}, "allocatedResources": amounts()}]
            if self.chance(0.5):
                pod["status"]["conditions"] = [
                    {"type": "PodResizePending", "status": "True", "reason": self.pick(["Infeasible", "Deferred"])}]
        if pod["status"]["phase"] == "Running" and self.chance(0.15):
            pod["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:00Z"
        return pod

    def nominee(self, index: int) -> dict:
        """It fits nowhere and may not preempt, so it keeps its nomination."""
        pod = Generator.pod(self, f"nominee-{index}")
        pod["spec"].pop("volumes", None)
        pod["spec"] |= {"priorityClassName": "polite", "nodeSelector": {"disk": "none"}}
        pod["status"] = {"nominatedNodeName": self.pick(self.node_names)}
        return pod

    def probe(self, index: int) -> dict:
        pod = super().probe(index)
        if "resources" in pod["spec"]:
            pod["spec"]["containers"][0]["resources"] = {}
        # One of higher priority would clear the nominations that later probes are asked about.
        if pod["spec"].get("priorityClassName", "low") not in PRIORITIES:
            pod["spec"]["priorityClassName"] = "high"
        return pod


class Claims(Generator):
    """Unbound WaitForFirstConsumer claims, storage capacity, leftover attachments and inline disks."""

    def __init__(self, seed: int) -> None:
        super().__init__("volumes", 1_000_000 + seed)
        self.waiting: list[str] = []

    def storage(self):
        yield from super().storage()
        late = {"volumeBindingMode": "WaitForFirstConsumer"}
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": self.some("abc")}]}]
        yield manifest("storage.k8s.io/v1", "StorageClass", "local", provisioner="kubernetes.io/no-provisioner", **late)
        yield manifest("storage.k8s.io/v1", "StorageClass", "zonal", provisioner=DRIVER, allowedTopologies=zones, **late)
        yield manifest("storage.k8s.io/v1", "StorageClass", "metered", provisioner="metered.example.com", **late)
        yield manifest("storage.k8s.io/v1", "CSIDriver", "metered.example.com", spec={"storageCapacity": True})
        for zone in "abc":
            largest = {"maximumVolumeSize": self.pick(["1Gi", "6Gi"])} if self.chance(0.4) else {}
            yield manifest("storage.k8s.io/v1", "CSIStorageCapacity", zone, "shop", storageClassName="metered",
                           nodeTopology={"matchLabels": {ZONE: zone}}, capacity=self.pick(["2Gi", "20Gi"]), **largest)
        for index in range(3):
            yield manifest("storage.k8s.io/v1", "VolumeAttachment", f"left-{index}", spec={
                "attacher": DRIVER, "nodeName": self.pick(self.node_names),
                "source": {"persistentVolumeName": self.pick(self.claims)[1]}})
        for index in range(12):
            yield self.free_volume(index)
            yield self.waiting_claim(index)

    def sized(self) -> dict:
        return {"accessModes": [self.pick(["ReadWriteOnce"] * 3 + ["ReadWriteMany"])],
                "volumeMode": self.pick(["Filesystem"] * 5 + ["Block"])}

    def free_volume(self, index: int) -> dict:
        here = {"matchExpressions": [{"key": HOST, "operator": "In", "values": self.some(self.node_names, 1, 4)}]}
        spec = self.sized() | {"capacity": {"storage": self.pick(["2Gi", "5Gi", "9Gi"])}, "local": {"path": "/data"},
                               "storageClassName": self.pick(["local"] * 3 + ["zonal"]),
                               "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}
        if self.chance(0.1):
            spec["claimRef"] = {"namespace": "shop", "name": f"waiting-{index}"}
        return manifest("v1", "PersistentVolume", f"free-{index}", labels={"speed": self.pick(["fast", "slow"])},
                        spec=spec, status={"phase": "Available"})

    def waiting_claim(self, index: int) -> dict:
        self.waiting.append(f"waiting-{index}")
        spec = self.sized() | {"resources": {"requests": {"storage": f"{1000 + 600 * index}Mi"}},
                               "storageClassName": self.pick(["local", "local", "zonal", "metered"])}
        if self.chance(0.2):
            spec["selector"] = {"matchLabels": {"speed": "fast"}}
        claim = manifest("v1", "PersistentVolumeClaim", self.waiting[-1], "shop", spec=spec)
        if self.chance(0.1):
            claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": self.pick(self.node_names)}
        return claim

    def pod(self, name: str) -> dict:
        pod = super().pod(name)
        if self.chance(0.4):
            disk, shared = self.pick(["one", "two"]), {"readOnly": self.chance(0.5)}
            source = self.pick(
                [
                    {"gcePersistentDisk": {"pdName": disk} | shared},
                    {"awsElasticBlockStore": {"volumeID": f"vol-{disk}"} | shared},
                    {"iscsi": {"targetPortal": "127.0.0.1", "iqn": f"iqn.2026-01.com.example:{disk}", "lun": 0} | shared},
                    {"rbd": {"monitors": self.some(["m1", "m2", "m3"]), "image": disk} | shared},
                ]
            )
            pod["spec"].setdefault("volumes", []).append({"name": "inline"} | source)
        return pod

    def probe(self, index: int) -> dict:
        pod = super().probe(index)
        if self.chance(0.6):
            pod["metadata"]["namespace"] = "shop"
            pod["spec"]["volumes"] = [
                {"name": c, "persistentVolumeClaim": {"claimName": c}} for c in self.some(self.waiting)
            ]
        return pod


MORE = {"lifecycle": Lifecycle, "claims": Claims}
FAMILIES = [*cases.FAMILIES, *MORE]


def generate(family: str, seed: int) -> Case:
    return MORE[family](seed).case() if family in MORE else cases.generate(family, seed)
