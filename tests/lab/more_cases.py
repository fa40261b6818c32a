"""More families of cases: pods' life cycles, claims and storage, and running pods with many affinity terms."""

import cases
from cases import APPS, DRIVER, PREFERRED, PRIORITIES, RACK, REQUIRED, Case, Generator, manifest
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


class Capacity(Claims):
    """Claims under StorageCapacityScoring, with a class whose room differs from node to node."""

    def __init__(self, seed: int) -> None:
        super().__init__(1000 + seed)
        self.has_shape = seed // 2 % 2 == 1

    def case(self) -> Case:
        case = super().case()
        case.feature_gates = "StorageCapacityScoring=true"
        if self.has_shape:
            shape = [{"utilization": u, "score": self.rng.randint(0, 10)} for u in (10, self.rng.randint(20, 80), 90)]
            case.config["profiles"][0]["pluginConfig"].append({"name": "VolumeBinding", "args": {"shape": shape}})
        return case

    def storage(self):
        yield from super().storage()
        yield manifest("storage.k8s.io/v1", "StorageClass", "lvm", provisioner="metered.example.com",
                       volumeBindingMode="WaitForFirstConsumer")
        for name in self.node_names:
            yield manifest("storage.k8s.io/v1", "CSIStorageCapacity", name, "shop", storageClassName="lvm",
                           nodeTopology={"matchLabels": {HOST: name}}, capacity=f"{self.rng.randint(1, 30)}Gi")

    def waiting_claim(self, index: int) -> dict:
        claim = super().waiting_claim(index)
        if self.chance(0.4):
            claim["spec"]["storageClassName"] = "lvm"
        return claim


class Migrated(Generator):
    """In-tree volumes, on nodes with any mix of zone labels, of which some have migrated to the CSI drivers."""

    BETA_ZONE, BETA_REGION = (f"failure-domain.beta.kubernetes.io/{name}" for name in ("zone", "region"))
    REGION = "topology.kubernetes.io/region"
    # The volume's source, the in-tree plugin, the driver and the driver's zone label.
    DISKS = [("awsElasticBlockStore", "aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone"),
             ("gcePersistentDisk", "gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone"),
             ("cinder", "cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"),
             ("azureDisk", "azure-disk", "disk.csi.azure.com", "topology.disk.csi.azure.com/zone")]
    ZONES = ["east-1-a", "east-1-b", "east-1-c"]

    def __init__(self, seed: int) -> None:
        super().__init__("volumes", 2_000_000 + seed)

    def node(self, name: str) -> dict:
        node = super().node(name)
        labels, zone = node["metadata"]["labels"], self.pick(self.ZONES)
        labels.pop(ZONE, None)
        labels |= {key: zone for key in (ZONE, self.BETA_ZONE) if self.chance(0.5)}
        labels |= {disk[3]: zone for disk in self.DISKS if self.chance(0.8)}
        labels |= {key: "east-1" for key in (self.REGION, self.BETA_REGION) if self.chance(0.6)}
        return node

    def storage(self):
        for name in self.node_names:
            drivers = [{"name": disk[2], "nodeID": name, "allocatable": {"count": self.rng.randint(1, 4)}}
                       for disk in self.DISKS]
            csi_node = manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})
            migrated = ",".join(f"kubernetes.io/{disk[1]}" for disk in self.DISKS if self.chance(0.6))
            csi_node["metadata"]["annotations"] = {"storage.alpha.kubernetes.io/migrated-plugins": migrated}
            if self.chance(0.9):
                yield csi_node
        for index in range(24):
            name, size, modes = f"data-{index}", {"storage": "1Gi"}, ["ReadWriteOnce"]
            self.claims.append(("shop", name))
            volume = manifest("v1", "PersistentVolume", name, status={"phase": "Bound"}, spec={
                "capacity": size, "accessModes": modes, "claimRef": {"namespace": "shop", "name": name},
                **self.source(index)})
            self.add_topology(volume)
            claim = manifest("v1", "PersistentVolumeClaim", name, "shop", status={"phase": "Bound"}, spec={
                "accessModes": modes, "resources": {"requests": size}, "storageClassName": "", "volumeName": name})
            claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
            yield from (volume, claim)

    def source(self, index: int) -> dict:
        kind = self.pick(self.DISKS)[0]
        uri = f"/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/d{index}"
        return {kind: {"gcePersistentDisk": {"pdName": f"d{index}"},
                       "azureDisk": {"diskName": f"d{index}", "diskURI": uri, "kind": "Managed"}}.get(
                           kind, {"volumeID": f"vol-{index}"})}

    def add_topology(self, volume: dict) -> None:
        zone_key, region_key = self.pick([(ZONE, self.REGION), (self.BETA_ZONE, self.BETA_REGION)])
        zones = self.some(self.ZONES)
        expressions = [{"key": key, "operator": "In", "values": values}
                       for key, values in ((zone_key, zones), (region_key, ["east-1"])) if self.chance(0.6)]
        if expressions:
            volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}
        if self.chance(0.4):
            volume["metadata"]["labels"] = {self.pick([zone_key, ZONE, self.BETA_ZONE]): "__".join(zones)}

    def probe(self, index: int) -> dict:
        pod = super().probe(index)
        pod["metadata"]["namespace"] = "shop"
        pod["spec"]["volumes"] = [{"name": c, "persistentVolumeClaim": {"claimName": c}}
                                  for _, c in self.some(self.claims, 1, self.pick([1, 1, 2]))]
        return pod


class ManyTerms(Generator):
    """Some running pods have dozens of affinity terms, with keys that their nodes may lack."""

    def __init__(self, seed: int) -> None:
        super().__init__("affinity", 3_000_000 + seed)

    def running_pod(self, index: int) -> dict:
        pod = super().running_pod(index)
        if index >= 4:
            return pod

        def term(keys):
            return {"topologyKey": self.pick(keys), "labelSelector": self.selector()} | self.pick(
                [{}, {"namespaceSelector": {}}, {"namespaceSelector": {"matchLabels": {"team": "sales"}}}])

        pod["spec"]["affinity"] = {
            kind: {REQUIRED: [term([HOST, RACK, "absent"]) for _ in range(2)],
                   PREFERRED: [{"weight": self.rng.randint(1, 100),
                                "podAffinityTerm": term([HOST, ZONE, RACK, "generation", "absent"])} for _ in range(20)]}
            for kind in ("podAffinity", "podAntiAffinity")}
        return pod


MORE = {"lifecycle": Lifecycle, "claims": Claims, "capacity": Capacity, "migrated": Migrated, "terms": ManyTerms}
FAMILIES = [*cases.FAMILIES, *MORE]


def generate(family: str, seed: int) -> Case:
    return MORE[family](seed).case() if family in MORE else cases.generate(family, seed)
