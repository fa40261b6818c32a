"""Files that the real kubectl writes, and configurations as the real kube-scheduler judges them."""

import json
import subprocess

from controlplane import program
from harness import ClusterTest, berth, config, controller, main, node, pod

EXTENDER = {"urlPrefix": "http://localhost"}
REFUSAL = "kube-scheduler would refuse this"


def plugins(point: str, side: str, name: str) -> dict:
    return {"profiles": [{"plugins": {point: {side: [{"name": name}]}}}]}


def arguments(name: str, **args) -> dict:
    return {"profiles": [{"pluginConfig": [{"name": name, "args": args}]}]}


class SavedFilesTest(ClusterTest):
    installs_crd = False

    def judge(self, settings: dict | str) -> tuple[bool, str]:
        """Whether kube-scheduler accepts the configuration, and the log of Berth, which must."""
        file = self.write(settings if isinstance(settings, str) else config(**settings), "config.yaml")
        flags = [f"--config={file}", f"--master=https://127.0.0.1:{self.plane.port}", "--secure-port=0",
                 f"--write-config-to={self.dir}/written"]
        ours = berth("run", *flags)
        self.assertEqual(ours.returncode, 0, ours.stderr)
        return subprocess.run([program("kube-scheduler"), *flags], capture_output=True).returncode == 0, ours.stderr

    def test_leftovers_that_kube_scheduler_accepts_get_a_warning(self):
        leftovers = {
            "disables SelectorSpread": plugins("score", "disabled", "SelectorSpread"),
            "arguments for TargetLoadPacking": arguments("TargetLoadPacking", targetUtilization=70),
            "NodeName takes no arguments": arguments("NodeName", old=True),
            '"endpointsleases" is ignored': {"leaderElection": {"leaderElect": False, "resourceLock": "endpointsleases"}}}
        for warning, settings in leftovers.items():
            with self.subTest(warning):
                accepted, log = self.judge(settings)
                self.assertTrue(accepted)
                self.assertRegex(log, "warning: .*" + warning)
                self.assertNotIn(REFUSAL, log)
        electing = self.write(config(leaderElection={"resourceLock": "endpointsleases"}))
        self.assertIn("resourceLock: must be leases", berth("run", "--config", electing).stderr)
        self.assertIn("EBSLimits is ignored", self.judge(plugins("multiPoint", "enabled", "EBSLimits"))[1])

    def test_what_kube_scheduler_would_refuse_on_the_way_back_gets_a_warning(self):
        cases = [
            plugins("multiPoint", "enabled", "CriticalPodGuarantee"), plugins("preFilter", "enabled", "TaintToleration"),
            plugins("preScore", "enabled", "ImageLocality"), {"profiles": [{}, {"schedulerName": "other"}]},
            arguments("NodeAffinity", kind="nodeaffinityargs"), arguments("EBSLimits"),
            arguments("NodeAffinity", apiVersion="kubescheduler.config.k8s.io/v1beta3", kind="NodeAffinityArgs"),
            arguments("NodeResourcesBalancedAllocation", resources=[{"name": "cpu", "weight": 2}]),
            arguments("NodeResourcesFit", scoringStrategy={"resources": [{"name": "cpu"}]}),
            {"extenders": [{**EXTENDER, "managedResources": [{"name": "cpu"}]}]},
            {"extenders": [{**EXTENDER, "managedResources": [{"name": "example.com/gpu"}]}] * 2},
            {"enableProfiling": "yes"}, json.dumps(config(clientConnection={"qps": 1, "x": 2})).replace('"x"', '"qps"')]
        for settings in cases:
            with self.subTest(settings):
                accepted, log = self.judge(settings)
                self.assertFalse(accepted)
                self.assertRegex(log, "warning: .*" + REFUSAL)
        accepted, log = self.judge(plugins("preScore", "enabled", "TaintToleration"))
        self.assertEqual((accepted, "warning" in log), (True, False))

    def test_a_cluster_info_dump_loads_without_noise(self):
        event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "old", "namespace": "default"},
                 "involvedObject": {"namespace": "default", "kind": "Pod", "name": "one"}}
        self.create(node("only"), pod("one"), event, controller("Deployment", pod("db", app="db"), replicas=1))
        self.kubectl("cluster-info", "dump", "-A", "--output-directory", self.dir / "folder")
        dumps = [self.dir / "folder"]
        for form in ("json", "yaml"):
            text = self.kubectl("cluster-info", "dump", "-A", "-o", form).encode()
            self.assertIn(b"==== END logs", text)
            # A log may hold anything, and need not end with a newline.
            dumps.append(self.write(text.replace(b"==== END logs", b'{"a\n---\n\xff\x00==== END logs'), f"dump.{form}"))
        for dump in dumps:
            with self.subTest(dump.name):
                self.assertEqual(list(self.placed(dump).values()), ["only", "only"])
                self.assertEqual(self.log, "")


if __name__ == "__main__":
    main()
