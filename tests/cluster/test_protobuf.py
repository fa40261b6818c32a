"""Protobuf and JSON give the same pods and nodes, as a real API server stores them."""

import copy
import json
import os
import random
import subprocess
from pathlib import Path

import more_cases
from controlplane import ApiError, ControlPlane
from harness import BERTH, ROOT, ClusterTest, main, node, pod
from proxy import Proxy

EVERY_FIELD = json.loads((ROOT / "tests/support/every_field.json").read_text())
SEEDS = int(os.environ.get("BERTH_SEEDS", 1))
COMPARE = Path(os.environ.get("BERTH_BUILD", Path(BERTH).parent)) / "tests/compare-encodings"
ControlPlane.apiserver_flags = ["--feature-gates=ImageVolume=true,ContainerRestartRules=true,DRAExtendedResource=true"]


def thinned(value, rng: random.Random):
    """A copy that lacks some members and items, at any depth."""
    if isinstance(value, dict):
        return {key: thinned(each, rng) for key, each in value.items() if isinstance(each, str) or rng.random() < 0.9}
    return [thinned(each, rng) for each in value if rng.random() < 0.7] if isinstance(value, list) else value


class ProtobufTest(ClusterTest):
    installs_crd = False

    def store_if_valid(self, obj: dict) -> None:
        try:
            self.plane.create(obj)
        except ApiError as error:
            self.assertLess(error.status, 500, error)

    def test_stored_objects_decode_alike(self):
        self.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "polite"},
                     "value": -5, "preemptionPolicy": "Never"},
                    {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandbox"},
                     "handler": "sandbox", "overhead": {"podFixed": {"cpu": "10m"}}})
        self.create(*EVERY_FIELD.values())
        rng = random.Random(0)
        for number in range(300 * SEEDS):
            for whole in EVERY_FIELD.values():
                made = copy.deepcopy(whole) | {part: thinned(whole[part], rng) for part in ("spec", "status")}
                made["metadata"]["name"] = f"thinned-{number}"
                self.store_if_valid(made)
        self.assertGreater(len(self.plane.pods()), 20)
        for seed in range(SEEDS):
            for family in ("everything", "lifecycle", "migrated"):
                for each in more_cases.generate(family, seed).objects:
                    if each["kind"] in ("Pod", "Node"):
                        each["metadata"]["name"] += f"-{family}-{seed}"
                    self.store_if_valid(each)
        stored = len(self.plane.pods("fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed"))
        stored += len(self.plane.call("GET", "/api/v1/nodes")["items"])
        run = subprocess.run([COMPARE, self.plane.kubeconfig], capture_output=True, text=True)
        self.assertEqual((run.stdout, run.stderr), (f"{stored}\n", ""))

    def test_the_scheduler_lists_and_watches_in_protobuf(self):
        proxy = Proxy(self.plane)
        self.create(node("only"), pod("listed"))
        self.start(kubeconfig=proxy.kubeconfig)
        self.node_of("listed")
        self.create(pod("watched"))
        self.node_of("watched")
        for start in ("/api/v1/pods?limit=500", "/api/v1/pods?watch", "/api/v1/nodes?limit=500"):
            self.assertEqual({kind.split(";")[0] for path, kind in proxy.content_types.items() if path.startswith(start)},
                             {"application/vnd.kubernetes.protobuf"}, start)


if __name__ == "__main__":
    main()
