"""Writes starting inputs for the fuzzers into a folder for each. Usage: seeds.py FOLDER"""

import json
import random
import sys
from pathlib import Path

import device_selectors

ROOT = Path(__file__).resolve().parents[2]
WATCHED = ["Pod", "Node", "Namespace", "Service", "ReplicaSet", "StatefulSet", "ReplicationController",
           "PodDisruptionBudget", "PersistentVolume", "PersistentVolumeClaim", "StorageClass", "CSINode"]


def seeds():
    rng = random.Random(1)
    yield from (("quantity", text) for text in ["1.5Gi", "250m", "2e9", "+.5E-3"])
    yield from (("selector", device_selectors.expression(rng)) for _ in range(300))
    yield "manifest", "\n---\n".join(file.read_text() for file in sorted((ROOT / "examples/demo").iterdir()))
    yield "config", (ROOT / "examples/scheduler.yaml").read_text()
    for case in sorted((ROOT / "tests/conformance").iterdir()):
        objects = json.loads((case / "cluster.json").read_text())["items"]
        yield "config", (case / "config.json").read_text()
        yield "manifest", json.dumps([next(each for each in objects if each["kind"] == "Node"), *rng.sample(objects, 4)])
        for each in rng.sample([each for each in objects if each["kind"] in WATCHED], 3):
            versions = (each | {"metadata": each["metadata"] | {"resourceVersion": version}} for version in "123")
            events = (json.dumps({"type": change, "object": version}) + "\n"
                      for change, version in zip(("ADDED", "MODIFIED", "DELETED"), versions))
            yield "watch", chr(WATCHED.index(each["kind"])) + "".join(events)


if __name__ == "__main__":
    for target in ("quantity", "manifest", "config", "watch", "protobuf", "peer", "selector"):
        Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
    for number, (target, text) in enumerate(seeds()):
        Path(sys.argv[1], target, f"seed-{number}").write_text(text)
