"""What `simulate` and `explain` make of workloads, configurations and extenders."""

import os
import re
import shutil
import subprocess
import time
import unittest

import workloads
from extender import Extender
from harness import ROOT, FileTest, berth, certificate, controller, main, node, pod, policy, unit
from manifests import deployment, running

CRITICAL = {"priorityClassName": "system-node-critical"}


def owned(name: str, kind: str, owner: str, **spec) -> dict:
    made = pod(name, **spec)
    made["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": kind, "name": owner, "controller": True}]
    return made


class WorkloadTest(FileTest):
    def test_the_demo(self):
        run = berth("simulate", "-f", ROOT / "examples/demo", "--config", ROOT / "examples/scheduler.yaml")
        self.assertIn("on-demand 3/3, spot 7", run.stdout)
        self.assertEqual(run.stderr, "")

    def test_a_deployment_adds_only_what_its_replica_set_lacks(self):
        replica_set = controller("ReplicaSet", pod("web"), replicas=2)
        replica_set["metadata"] |= {
            "name": "web-abc",
            "ownerReferences": [{"kind": "Deployment", "name": "web", "controller": True}],
        }
        running = [owned(f"web-abc-{i}", "ReplicaSet", "web-abc", nodeName="a") for i in range(2)]
        placed = self.placed(
            [node("a"), node("b"), controller("Deployment", pod("web"), replicas=4), replica_set, *running]
        )
        self.assertEqual(placed, {"web-0": "b", "web-1": "b"})

    def test_a_stateful_set_fills_its_gaps_and_gets_its_claims(self):
        storage = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "disk.example.com",
                   "metadata": {"name": "zonal", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
                   "volumeBindingMode": "WaitForFirstConsumer",
                   "allowedTopologies": [{"matchLabelExpressions": [{"key": workloads.ZONE, "values": ["b"]}]}]}
        claims = [{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}]
        objects = [node("a"), node("b", zone="b"), owned("web-1", "StatefulSet", "web", nodeName="a"), storage,
                   controller("StatefulSet", pod("web"), replicas=3, volumeClaimTemplates=claims)]
        self.assertEqual(self.placed(objects), {"web-0": "b", "web-2": "b"})

    def test_a_daemon_set_serves_each_eligible_node_once(self):
        cordoned = node("cordoned") | {"spec": {"unschedulable": True}}
        tainted = node("tainted") | {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}
        objects = [node("served"), cordoned, tainted, owned("web-x", "DaemonSet", "web", nodeName="served"),
                   controller("DaemonSet", pod("web"))]
        self.assertEqual(self.placed(objects), {"web-cordoned": "cordoned"})

    def test_a_job_runs_what_is_left_at_its_parallelism(self):
        job = controller("Job", pod("web"), parallelism=5, completions=9) | {"apiVersion": "batch/v1"}
        self.assertEqual(len(self.placed([node("a"), job])), 5)
        self.assertEqual(len(self.placed([node("a"), job | {"status": {"succeeded": 7}}])), 2)

    def test_victims_leave_and_a_failed_pod_is_retried(self):
        needy = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": workloads.HOST, "labelSelector": {"matchLabels": {"app": "db"}}}]}}
        result = self.result("simulate", [node("a", "2"), pod("old", 2000, nodeName="a"), pod("needy", affinity=needy),
                                          pod("db", app="db"), pod("dns", 500, **CRITICAL),
                                          pod("gated", schedulingGates=[{"name": "g"}])])
        self.assertEqual([each["pod"] for each in result["placements"]], ["default/dns", "default/db", "default/needy"])
        self.assertEqual(result["preempted"], [{"pod": "default/old", "node": "a", "by": "default/dns"}])
        self.assertEqual(
            result["unschedulable"], [{"pod": "default/gated", "message": "waiting for scheduling gates: [g]"}]
        )

    def test_profiles_and_older_plugin_names(self):
        most = {
            "plugins": {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesMostAllocated"}]}},
            "pluginConfig": [{"name": "NodeResourcesMostAllocated", "args": {"resources": [{"name": "cpu", "weight": 3}]}}],
        }
        objects = [node("large"), node("small", "1"), pod("spread"), pod("packed", schedulerName="packer"),
                   pod("lost", schedulerName="nobody")]
        profiles = [{"schedulerName": "default-scheduler"}, {"schedulerName": "packer", **most}]
        self.assertEqual(self.placed(objects, profiles=profiles), {"spread": "large", "packed": "small"})
        self.assertIn("no profile", self.result("simulate", objects, profiles=profiles)["unschedulable"][0]["message"])
        self.assertEqual(len(self.placed(objects)), 3)

    def test_explain_says_why_each_unit_was_passed_over(self):
        units = [unit("capped", 4, maxCount=1), unit("empty", 3), unit("small", 2), unit("spot", 1)]
        objects = [node("c", pool="capped"), node("s", "50m", pool="small"), node("spot", pool="spot"), policy(*units),
                   pod("first", nodeName="c"), pod("next")]
        found = self.result("explain", objects)["pods"][0]["policy"]
        self.assertEqual((found["unit"], found["units"][0]["pods"], found["units"][0]["maxCount"]), ("spot", 1, 1))
        self.assertEqual([each["passedOver"] for each in found["units"]],
                         ["at its cap", "it has no nodes", "no node fits: 1 Insufficient cpu", None])


class ExtenderTest(FileTest):
    CLUSTER = [node("a"), node("b", "1"), node("c", "1"), pod("one")]

    def extender(self, settings: dict | None = None, **verbs) -> list[dict]:
        url = self.enterContext(Extender(**verbs)).url
        named = {f"{verb}Verb": verb for verb in verbs if verb != "tls"}
        return [{"urlPrefix": url, "nodeCacheCapable": True, "weight": 1, **named, **(settings or {})}]

    def test_filter_and_prioritize(self):
        extenders = self.extender(filter=lambda request: {"nodenames": ["b", "c"], "failedNodes": {"a": "no licence"}},
                                  prioritize=lambda request: [{"Host": "c", "Score": 3}])
        found = self.result("explain", self.CLUSTER, extenders=extenders)["pods"][0]
        self.assertEqual((found["node"], found["feasible"][0]["scores"]["Extender"]), ("c", 30))
        self.assertEqual(found["rejected"], [{"node": "a", "plugin": "Extender", "reasons": ["no licence"]}])
        self.assertEqual(self.placed(self.CLUSTER, extenders=extenders), {"one": "c"})

    def test_a_failure_holds_the_pod_unless_it_is_ignorable(self):
        for verb, message in (
            (lambda request: {"Error": "broken"}, "broken"),
            (lambda request: time.sleep(2), "extender http://"),
            (lambda request: {"NodeNames": [1]}, "extender http://"),
        ):
            quick = {"httpTimeout": "200ms"}
            result = self.result("simulate", self.CLUSTER, extenders=self.extender(quick, filter=verb))
            self.assertIn(message, result["unschedulable"][0]["message"])
            self.assertEqual(
                self.placed(self.CLUSTER, extenders=self.extender(quick | {"ignorable": True}, filter=verb)), {"one": "a"}
            )

    def test_managed_resources(self):
        licensed = pod("licensed")
        licensed["spec"]["containers"][0]["resources"]["limits"] = {"example.com/licence": 1}
        extenders = self.extender({"managedResources": [{"name": "example.com/licence", "ignoredByScheduler": True}]},
                                  filter=lambda request: {"NodeNames": ["b"]})
        self.assertEqual(self.placed([*self.CLUSTER, licensed], extenders=extenders), {"one": "a", "licensed": "b"})

    def test_preempt(self):
        objects = [
            *(node(n, "1") for n in "abc"),
            *(pod(f"on-{n}", 1000, nodeName=n) for n in "abc"),
            pod("dns", **CRITICAL),
        ]
        for chosen in "abc":
            extenders = self.extender(preempt=lambda request: {
                "NodeNameToMetaVictims": {chosen: request["NodeNameToMetaVictims"][chosen]}})
            self.assertEqual(self.placed(objects, extenders=extenders), {"dns": chosen})

    def test_tls(self):
        certificate(self.dir, "server")
        certificate(self.dir, "other")
        for authority, expected in (("server", {"one": "b"}), ("other", {})):
            settings = {
                "enableHTTPS": True,
                "tlsConfig": {"caFile": f"{self.dir}/{authority}.crt", "serverName": "localhost"},
            }
            extenders = self.extender(settings, tls=(self.dir / "server.crt", self.dir / "server.key"),
                                      filter=lambda request: {"NodeNames": ["b"]})
            self.assertEqual(self.placed(self.CLUSTER, extenders=extenders), expected)


@unittest.skipUnless(shutil.which("chromium") or os.environ.get("CI") == "true", "chromium is not on PATH")
class PageTest(FileTest):
    def rendered(self, objects: list, *edits) -> str:
        self.result("simulate", objects, *edits, "--html", self.dir / "page.html")
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
                 "--disable-component-update", "--disable-sync", f"--user-data-dir={self.dir}/profile", "--dump-dom"]
        dom = subprocess.run(["chromium", *flags, *["--no-sandbox"] * (os.geteuid() == 0), f"file://{self.dir}/page.html"],
                             capture_output=True, text=True, timeout=120, check=True).stdout
        return dom[:dom.index('<script id="data"')]

    def test_names_and_labels_stay_text(self):
        markup = "</script><img src=x onerror=alert(1)>"
        dom = self.rendered([node(markup, "1", pool=markup), policy(unit(markup, 1, maxCount=1)), pod("one"), pod(markup)])
        self.assertNotIn("<img", dom)
        self.assertIn("&lt;/script&gt;&lt;img src=x", dom)
        self.assertIn("1 of 1", dom)
        self.assertRegex(dom, r"<summary><b[^>]*>1</b> node\(s\) are in unit|<b[^>]*>1</b> node\(s\) are in unit")

    def test_before_and_after_scenarios_and_victims(self):
        objects = [node("a", "1"), node("b", "1", "b"), node("c", "1", "b"), pod("cheap", 1000, "cheap", nodeName="a"),
                   pod("kept", 1000, "kept", nodeName="b", priority=5),
                   *running(deployment(replicas=1, **CRITICAL), "c"), deployment("refused", 3, nodeName="gone")]
        text = re.sub(r"(<[^>]*>)+", "|", self.rendered(objects, "--fail-nodes", "c", "--fail-each", workloads.ZONE))
        self.assertRegex(text, r"\|Before: [^|]*\|After: ")
        self.assertIn("|b|2 → 1|", text)
        self.assertIn("|Victims of preemption|pod|node|preempted by|default/cheap|a|default/web-0|", text)
        self.assertRegex(text, r"\|At worst, if zone a fails: [^|]*\|Workloads are harmed in 2 of 2 scenarios")
        self.assertRegex(text, r"UTC \|berth simulate -f [^|]* --fail-nodes c --fail-each ")
        self.assertIn("|a| 1 node, 1 pod displaced: |", text)

    def test_fifty_thousand_nodes(self):
        dom = self.rendered(list(workloads.cluster("basic", 50_000, 1000)))
        self.assertIn(">50,000<", dom)
        self.assertEqual(dom.count("<canvas"), 4)
        self.assertLess(dom.count("<"), 1000)


if __name__ == "__main__":
    main(needs_cluster=False)
