"""Runs the commands of docs/migrating.md as they are printed, with Berth's pod run from the container image."""

import base64
import hashlib
import io
import json
import os
import re
import signal
import subprocess
import sys
import tarfile
import unittest
from pathlib import Path

from controlplane import TOKEN, free_port, program
from extender import Extender
from gangs import COSCHEDULING, definition, group, members
from harness import BERTH, ROOT, ClusterTest, Process, config, controller, fetch, main, node, pod
from manual import blocks

PAGE = ROOT / "docs/migrating.md"
PACKING = {"plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
           "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]}


@unittest.skipIf(os.environ.get("BERTH_SANITIZE"), "a sanitised build is not for an image")
class MigratingTest(ClusterTest):
    installs_crd = False

    def setUp(self) -> None:
        super().setUp()
        (self.dir / "deploy").symlink_to(ROOT / "deploy")
        (self.dir / "examples").symlink_to(ROOT / "examples")
        (self.dir / "build").mkdir()
        (self.dir / "build/berth").symlink_to(BERTH)
        (self.dir / ".kube").mkdir()
        (self.dir / ".kube/config").symlink_to(self.plane.kubeconfig)
        path = os.pathsep.join([str(self.dir / "build"), str(Path(program("helm")).parent), os.environ["PATH"]])
        self.shell = ["env", "-C", self.dir, f"HOME={self.dir}", f"KUBECONFIG={self.plane.kubeconfig}", f"PATH={path}",
                      "bash", "-ec"]

    def type_in(self, commands: str) -> str:
        run = subprocess.run([*self.shell, commands], capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, commands + run.stderr)
        self.assertNotIn("WARNING", run.stdout)
        return run.stdout

    def unpack_image(self) -> dict:
        """Checks each digest, as a registry would. Returns the image's settings."""
        subprocess.run([sys.executable, ROOT / "scripts/image.py", BERTH, self.dir / "image.tar"], check=True)
        with tarfile.open(self.dir / "image.tar") as archive:
            def blob(entry: dict) -> bytes:
                content = archive.extractfile("blobs/" + entry["digest"].replace(":", "/")).read()
                self.assertEqual((f"sha256:{hashlib.sha256(content).hexdigest()}", len(content)),
                                 (entry["digest"], entry["size"]))
                return content

            manifest = json.loads(blob(json.load(archive.extractfile("index.json"))["manifests"][0]))
            tarfile.open(fileobj=io.BytesIO(blob(manifest["layers"][0]))).extractall(self.dir / "root", numeric_owner=True)
            return json.loads(blob(manifest["config"]))["config"]

    def stateful_set(self) -> dict:
        return self.find("/apis/apps/v1/namespaces/berth/statefulsets/berth-pinned-0")["spec"]

    def run_as_the_kubelet_would(self, image: dict) -> Process:
        spec, root = self.stateful_set()["template"]["spec"], self.dir / "root"
        secret = self.find("/api/v1/namespaces/berth/secrets/berth-peers")["data"]
        mounts = {"/etc/berth": self.find("/api/v1/namespaces/berth/configmaps/berth")["data"],
                  "/etc/berth-peers": {name: base64.b64decode(value).decode() for name, value in secret.items()},
                  "/var/run/secrets/kubernetes.io/serviceaccount": {
                      "token": self.kubectl("create", "token", spec["serviceAccountName"], "-n", "berth").strip(),
                      "ca.crt": (self.plane.dir / "certs/apiserver.crt").read_text(), "namespace": "berth"}}
        for folder, files in mounts.items():
            Path(f"{root}{folder}").mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                Path(f"{root}{folder}/{name}").write_text(text)
        user = spec["securityContext"]["runAsUser"]
        self.assertEqual(image["User"], f"{user}:{user}")
        become = [f"--{flag}={user}" for flag in (("setuid", "setgid") if os.geteuid() == 0 else ("map-user", "map-group"))]
        arguments = [each.replace("$(POD_IP)]:10260", f"127.0.0.1]:{free_port()}")
                     for each in spec["containers"][0]["args"]]
        self.port = free_port()
        process = self.spawn("env", "-i", *image["Env"], "KUBERNETES_SERVICE_HOST=127.0.0.1",
                             f"KUBERNETES_SERVICE_PORT={self.plane.port}", "unshare", f"--root={root}",
                             f"--wd={image['WorkingDir']}", *become, *image["Entrypoint"], *arguments,
                             "--bind-address=127.0.0.1", f"--secure-port={self.port}")
        process.says("is complete", 120)
        return process

    def stop(self, process: Process, how: int = signal.SIGTERM) -> str:
        process.signal(how)
        process.popen.wait(60)
        return process.log()

    def place(self, stage: str) -> None:
        """One pod for each profile. Each goes elsewhere without its profile or without the extender."""
        self.create(pod(f"{stage}-spread", 500), pod(f"{stage}-packed", 500, schedulerName="packer"))
        self.assertEqual((self.node_of(f"{stage}-spread", 90), self.node_of(f"{stage}-packed", 90)), ("large", "small"))

    def test_there_and_back_with_profiles_an_extender_and_a_waiting_gang(self):
        if os.geteuid() != 0 and subprocess.run(["unshare", "--user", "true"]).returncode != 0:
            self.skipTest("running the image needs root or user namespaces")
        image = self.unpack_image()
        extender = self.enterContext(Extender(filter=lambda request: {
            "NodeNames": [name for name in request["NodeNames"] if not name.startswith("unlicensed")]}))
        settings = self.write(config(
            clientConnection={"kubeconfig": str(self.plane.kubeconfig)}, leaderElection={"retryPeriod": "500ms"},
            profiles=[{"schedulerName": "default-scheduler"}, {"schedulerName": "packer", **PACKING}],
            extenders=[{"urlPrefix": extender.url, "filterVerb": "filter", "nodeCacheCapable": True}]), "scheduler.yaml")
        self.plane.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition(COSCHEDULING))
        self.create(node("large", "16"), node("small", "4"), node("unlicensed-large"), node("unlicensed-small", "1"))
        kube_scheduler = [program("kube-scheduler"), f"--config={settings}", "--secure-port=0"]
        stock = self.spawn(*kube_scheduler)
        self.type_in(*blocks(PAGE, "sh", "1. Check"))

        install, anywhere = blocks(PAGE, "sh", "2. Shadow")
        self.type_in(install)
        in_pod, outside = self.run_as_the_kubelet_would(image), self.spawn(*self.shell, "exec " + anywhere)
        outside.says("is complete")
        self.place("shadowed")
        self.eventually(lambda: fetch(self.port, "/metrics", TOKEN)[1].count('verdict="best"} 2'), 1)
        self.assertIn("Safe to switch", self.stop(in_pod))
        self.create(group("early", 3))
        self.create(*members("early", 1, gpus=0))
        outside.says("which Berth would not allow")
        self.assertRegex(self.stop(outside, signal.SIGINT),
                         "Not safe to switch.*\n +1 pod, such as default/early-0: .*early")

        self.type_in(*blocks(PAGE, "sh", "3. Take over"))
        scheduler = self.run_as_the_kubelet_would(image)
        self.stop(stock)
        self.place("switched")
        self.assertIn('"scheduled"', fetch(self.port, "/decisions?pod=default/switched-packed", TOKEN)[1])
        self.create(group("late", 3))
        self.create(*members("late", 2, gpus=0))
        self.why_pending("late-0", "late")
        for line in blocks(ROOT / "docs/operations.md", "sh", "The ledger")[0].splitlines():
            self.type_in(line.replace("DIR", f"root{image['WorkingDir']}").replace("FILE", ".kube/config"))

        self.spawn(*kube_scheduler)
        self.type_in(*blocks(PAGE, "sh", "Going back"))
        self.assertEqual(self.stateful_set()["replicas"], 0)
        self.assertNotIn("error:", self.stop(scheduler))
        self.place("returned")
        # As the page warns, kube-scheduler binds the members that there are.
        self.node_of("late-0")

    def test_the_first_commands_on_a_cluster_of_ones_own(self):
        web = controller("Deployment", pod("web"), replicas=0)
        self.create(node("a"), node("b", zone="b"), web, pod("web-0", 99000))
        for page in (ROOT / "README.md", ROOT / "docs/planning.md"):
            for line in "".join(blocks(page, "sh")).splitlines():
                if re.match(r"(build/)?berth (?!run)", line):
                    line = re.sub("NAMESPACE|shop", "default", line)
                    self.type_in(line.replace("/NAME", "/web").replace("/POD", "/web-0"))
        install = blocks(ROOT / "docs/getting-started.md", "sh")[0].splitlines()[-1]
        self.assertIn("REGISTRY/berth:", self.type_in(install + " --dry-run"))
        self.assertIn("No single failure", (self.dir / "report.html").read_text())


if __name__ == "__main__":
    main()
