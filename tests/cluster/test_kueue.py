"""The manual's recipe against the real Kueue. KUEUE names its manager program, and KUEUE_CRDS the folder of its CRDs."""

import base64
import json
import os
import sys

from controlplane import free_port, path_of, wait_for
from gangs import COSCHEDULING, GPU, definition, gpu_node, gpu_pod
from harness import ROOT, ClusterTest, certificate, main
from manual import blocks
from queues import namespace, queue, within

API = "kueue.x-k8s.io/v1beta2"


def kueue_object(kind: str, name: str, **spec) -> dict:
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


class KueueTest(ClusterTest):
    controllers = ["job"]

    def start_kueue(self) -> None:
        """With its webhooks for Jobs and pods, on loopback."""
        self.kubectl("apply", "--server-side", "-f", os.environ["KUEUE_CRDS"])
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")
        self.create(namespace("kueue-system"))
        self.create({"apiVersion": "v1", "kind": "Secret",
                     "metadata": {"name": "kueue-webhook-server-cert", "namespace": "kueue-system"}})
        certificate(self.dir, "tls")
        port = free_port()
        # Kueue waits until it has put its certificate into these, though one version of its API needs no conversion.
        webhook = {"clientConfig": {"url": f"https://localhost:{port}/convert"}, "conversionReviewVersions": ["v1"]}
        for name in ("localqueues", "clusterqueues", "workloads", "cohorts", "multikueueclusters"):
            self.kubectl("patch", "crd", name + ".kueue.x-k8s.io", "--type=merge", "-p",
                         json.dumps({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}))
        settings = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "namespace": "kueue-system",
                    "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"}, "metrics": {"bindAddress": "0"},
                    "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(self.dir)},
                    "leaderElection": {"leaderElect": False}, "integrations": {"frameworks": ["batch/job", "pod"]},
                    "featureGates": {"VisibilityOnDemand": False}}
        self.spawn(os.environ["KUEUE"], f"--kubeconfig={self.plane.kubeconfig}",
                   f"--config={self.write(settings, 'kueue.json')}")
        authority = base64.b64encode((self.dir / "tls.crt").read_bytes()).decode()
        self.plane.call("POST", "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", {
            "metadata": {"name": "on-loopback"},
            "webhooks": [{"name": f"{kind}.kueue.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                          "clientConfig": {"url": f"https://localhost:{port}/mutate-{group}-v1-{kind}",
                                           "caBundle": authority},
                          "rules": [{"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"],
                                     "resources": [kind + "s"]}]} for group, kind in (("batch", "job"), ("", "pod"))]})

    def pods_of(self, label: str) -> list[str]:
        """For each, its node or the reason why it has none."""
        return sorted(each["spec"].get("nodeName") or each["status"].get("conditions", [{}])[0].get("reason", "")
                      for each in self.plane.pods(f"labelSelector={label}"))

    def test_kueue_admits_and_berth_places_with_no_second_quota(self):
        self.create(definition(COSCHEDULING), namespace("research"),
                    gpu_node("fast-0", model="fast"), gpu_node("slow", model="slow"))
        self.start_kueue()
        quotas = [{"name": name, "nominalQuota": amount} for name, amount in (("cpu", 100), ("memory", "1Ti"), (GPU, 16))]
        local, = within("research", kueue_object("LocalQueue", "main", clusterQueue="main"))
        self.create(queue("research", limit={GPU: 1}), local,
                    kueue_object("ResourceFlavor", "fast", nodeLabels={"model": "fast"}),
                    kueue_object("ClusterQueue", "main", namespaceSelector={}, resourceGroups=[{
                        "coveredResources": [each["name"] for each in quotas],
                        "flavors": [{"name": "fast", "resources": quotas}]}]))
        wait_for(lambda: '"status": "True"' in json.dumps(self.find(path_of(local)).get("status")), "active queue", 90)
        self.start()

        def apply_recipe() -> bool:
            try:
                self.kubectl("apply", "-f", self.write(blocks(ROOT / "docs/queues.md", "yaml", "Beside Kueue")[0]))
            except AssertionError as error:
                if "webhook" not in str(error):
                    raise
                return False
            return True

        wait_for(apply_recipe, "webhook", 60, 1)
        # Kueue's quota has room for both pods, but its flavor has only one node.
        self.eventually(lambda: self.pods_of("job-name%3Dtrain"), ["Unschedulable"] * 2)
        self.create(gpu_node("fast-1", model="fast"))
        self.eventually(lambda: self.pods_of("job-name%3Dtrain"), ["fast-0", "fast-1"])

        gated, plain, over = within("research", gpu_pod("gated", "gated", 4), gpu_pod("plain", "plain", 1),
                                    gpu_pod("over", "over", 2))
        gated["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = "main"
        self.create(gated, plain, over)
        self.eventually(lambda: [len(self.pods_of(f"app%3D{name}")) for name in ("gated", "plain", "over")], [1, 1, 1])
        self.eventually(lambda: self.pods_of("app"), ["SchedulingGated", "WaitingForQuota", "slow"])
        self.eventually(lambda: self.find(path_of(queue("research"))).get("status", {}).get("used"), f"1 {GPU}")
        self.assertEqual(self.find(path_of(queue("research")))["status"]["waitingPods"], 1)
        for each in self.plane.pods("labelSelector=job-name%3Dtrain"):
            self.plane.call("PATCH", path_of(each) + "/status", {"status": {"phase": "Succeeded"}})
        self.eventually(lambda: self.pods_of("app%3Dgated")[0][:4], "fast")


if __name__ == "__main__":
    if "KUEUE" not in os.environ:
        print("Skipped: KUEUE is not set.", file=sys.stderr)
        sys.exit(77)
    main()
