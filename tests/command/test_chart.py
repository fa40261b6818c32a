"""The Helm chart as it renders: its configuration, its warnings, where its pods go, and its alerts and dashboard."""

import json
import shutil
import subprocess
import unittest

from controlplane import program
from harness import ROOT, ZONE, FileTest, berth, config, main, node

CHART = ROOT / "deploy/chart"
PACKING = {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]}
GUARANTEE = {"plugins": {"multiPoint": {"enabled": [{"name": "CriticalPodGuarantee"}]}}}
SHARED_LEASE = {"name": "kube-scheduler", "namespace": "kube-system"}


class ChartTest(FileTest):
    def helm(self, *arguments, **values) -> subprocess.CompletedProcess:
        argv = [program("helm"), *arguments, "berth", CHART, "-n", "berth", "-f", self.write(values, "values.json")]
        return subprocess.run(argv, capture_output=True, text=True)

    def parse(self, text: str) -> list[dict]:
        """YAML as kubectl reads it."""
        lines = subprocess.run([program("kubectl"), "annotate", "--local", "-f", "-", "x-", "-o", 'jsonpath={@}{"\\n"}'],
                               input=text, capture_output=True, text=True, check=True).stdout
        return [json.loads(line) for line in lines.splitlines()]

    def render(self, **values) -> dict[str, dict]:
        """By KIND/NAME. An existing Secret saves making keys."""
        run = self.helm("template", **{"peerTLS": {"existingSecret": "peers"}, **values})
        self.assertEqual(run.returncode, 0, run.stderr)
        return {f"{each['kind']}/{each['metadata']['name']}": each for each in self.parse(run.stdout)}

    def profiles(self, *given: dict, **values) -> list[dict]:
        text = self.render(config={"profiles": list(given)}, **values)["ConfigMap/berth"]["data"]["config.yaml"]
        self.placed([node("n1")], "--config", self.write(text, "config.yaml"))
        return self.parse(text)[0]["profiles"]

    def notes(self, **values) -> str:
        run = self.helm("install", "--dry-run=client", peerTLS={"existingSecret": "peers"}, **values)
        self.assertEqual(run.returncode, 0, run.stderr)
        return run.stdout.split("\nNOTES:\n")[1]

    def test_the_roles_are_those_that_berth_rbac_prints(self):
        def rights(objects) -> set[tuple]:
            return {(each["metadata"].get("namespace"), group, resource, verb, *rule.get("resourceNames", []))
                    for each in objects if each["kind"].endswith("Role") for rule in each["rules"]
                    for group in rule.get("apiGroups", []) for resource in rule["resources"] for verb in rule["verbs"]}

        chart = self.render(capacityRequests={"namespace": "capacity"})
        settings = self.write(chart["ConfigMap/berth"]["data"]["config.yaml"], "config.yaml")
        printed = berth("rbac", "--config", settings, "--capacity-namespace=capacity")
        self.assertEqual(rights(chart.values()), rights(self.parse(printed.stdout)), printed.stderr)
        self.assertIn("--capacity-namespace=capacity", json.dumps(chart["StatefulSet/berth"]))
        self.assertIn("--capacity-namespace=berth-capacity", json.dumps(self.render()["StatefulSet/berth"]))
        self.assertNotIn("capacity-namespace", json.dumps(self.render(capacityRequests={"enabled": False})))
        of_shadow = rights(self.render(shadow=True).values())
        writes = {right[2] for right in of_shadow if right[3] not in ("get", "list", "watch")}
        self.assertEqual(writes, {"tokenreviews", "subjectaccessreviews"})

    def test_a_profile_without_a_name_keeps_the_charts_name_and_guarantee(self):
        self.assertEqual(self.profiles(PACKING, {"schedulerName": "other"}),
                         [{"schedulerName": "berth", **PACKING, **GUARANTEE}, {"schedulerName": "other"}])
        self.assertEqual(self.profiles(GUARANTEE), [{"schedulerName": "berth", **GUARANTEE}])
        peaceful = {"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}
        self.assertEqual(self.profiles(peaceful), [{"schedulerName": "berth", **peaceful}])
        # Any other name would leave ordinary pods without a scheduler.
        self.assertEqual(self.profiles(PACKING, lease=SHARED_LEASE)[0]["schedulerName"], "default-scheduler")

    def test_a_configuration_file_is_kept_but_for_its_kubeconfig(self):
        file = config(clientConnection={"kubeconfig": "/etc/kubernetes/scheduler.conf", "qps": 70}, profiles=[PACKING],
                      leaderElection={"resourceName": "theirs"})
        chart = self.render(configFile=json.dumps(file))
        settings = self.parse(chart["ConfigMap/berth"]["data"]["config.yaml"])[0]
        self.assertEqual((settings["profiles"], settings["clientConnection"]),
                         ([{"schedulerName": "default-scheduler", **PACKING}], {"qps": 70}))
        self.assertIn('"resourceNames": ["theirs"]', json.dumps(chart))
        self.assertIn("--set-file", self.helm("template", configFile="scheduler.yaml").stderr)

    def test_a_name_and_a_lease_that_do_not_go_together_are_warned_of(self):
        self.assertIn("WARNING: Berth runs as default-scheduler without", self.notes(schedulerName="default-scheduler"))
        self.assertIn("nobody schedules ordinary pods", self.notes(lease=SHARED_LEASE))
        self.assertNotIn("WARNING", self.notes(schedulerName="default-scheduler", shadow=True))
        replacing = self.notes(schedulerName="default-scheduler", lease=SHARED_LEASE)
        self.assertNotIn("WARNING", replacing)
        self.assertIn("Set pinnedNodes", replacing)

    def test_a_misspelt_value_is_refused(self):
        for values, name in [({"replica": 3}, "replica"), ({"storage": {"class": "fast"}}, "class"),
                             ({"shadow": "false"}, "shadow"), ({"replicas": -1}, "replicas")]:
            run = self.helm("template", **values)
            self.assertNotEqual(run.returncode, 0)
            self.assertIn(name, run.stderr)

    def test_the_first_charts_values_keep_working(self):
        loose = {"replicas": "3", "image": {"tag": 1.5}, "extraArgs": ["-v", 2], "tolerations": None, "enabled": True,
                 "global": {"any": "thing"}, "storage": {"size": 2000000}}
        # An upgrade with --reuse-values has none of the later values.
        later = dict.fromkeys(["shadow", "serviceMonitor", "dashboard", "affinity", "zoneSpread", "pinnedNodes",
                               "podLabels", "podAnnotations", "extraEnv", "extraVolumes", "extraVolumeMounts"])
        spec = self.render(**loose, **later)["StatefulSet/berth"]["spec"]
        self.assertEqual((spec["replicas"], spec["template"]["spec"]["containers"][0]["image"]), (3, "berth:1.5"))
        self.assertEqual(spec["volumeClaimTemplates"][0]["metadata"], {"name": "ledger"})

    def test_replicas_go_to_different_zones_and_otherwise_to_different_nodes(self):
        replicas = self.render(storage={"emptyDir": True})["StatefulSet/berth"]
        big, small = [node("big-1"), node("big-2")], node("small", "4", zone="b")
        self.assertIn("small", self.placed([*big, small, replicas]).values())
        for each in (*big, small):
            del each["metadata"]["labels"][ZONE]
        self.assertEqual(set(self.placed([big[0], small, replicas]).values()), {"big-1", "small"})

    def test_pinned_replicas_need_no_scheduler_and_no_claim(self):
        objects = self.render(pinnedNodes=["cp-1", "cp-2"]).values()
        sets = [each["spec"] for each in objects if each["kind"] == "StatefulSet"]
        self.assertEqual([(each["replicas"], each["template"]["spec"]["nodeName"]) for each in sets],
                         [(1, "cp-1"), (1, "cp-2")])
        self.assertNotEqual(sets[0]["selector"], sets[1]["selector"])
        self.assertNotIn("volumeClaimTemplates", sets[0])

    def test_additions_reach_the_pod(self):
        own = {"weight": 1, "podAffinityTerm": {"topologyKey": "rack"}}
        key = "preferredDuringSchedulingIgnoredDuringExecution"
        volume, mount = {"name": "certs", "secret": {"secretName": "certs"}}, {"name": "certs", "mountPath": "/certs"}
        objects = self.render(affinity={"podAntiAffinity": {key: [own]}}, podAnnotations={"a: b": 1}, extraVolumes=[volume],
                              extraVolumeMounts=[mount], podSchedulerName="other", shards={"replicas": 1})
        for name in ("Deployment/berth-shards", "StatefulSet/berth"):
            template = objects[name]["spec"]["template"]
            terms = template["spec"]["affinity"]["podAntiAffinity"][key]
            self.assertEqual([each["podAffinityTerm"]["topologyKey"] for each in terms], ["rack", ZONE])
            self.assertEqual(template["metadata"]["annotations"]["a: b"], "1")
            self.assertEqual(template["spec"]["schedulerName"], "other")
        self.assertIn(volume, template["spec"]["volumes"])
        self.assertIn(mount, template["spec"]["containers"][0]["volumeMounts"])

    @unittest.skipUnless(shutil.which("promtool"), "needs promtool")
    def test_monitoring_finds_the_service_and_has_valid_queries(self):
        on = {"enabled": True, "labels": {"release": "kube-prometheus"}}
        objects = self.render(serviceMonitor=on, prometheusRule=on, dashboard={"enabled": True})
        monitor, service = objects["ServiceMonitor/berth"], objects["Service/berth"]
        self.assertEqual(monitor["metadata"]["labels"]["release"], "kube-prometheus")
        self.assertLessEqual(monitor["spec"]["selector"]["matchLabels"].items(), service["metadata"]["labels"].items())
        self.assertEqual(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"])
        panels = json.loads(objects["ConfigMap/berth-dashboard"]["data"]["berth.json"])["panels"]
        queries = [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]]
        rules = {"groups": [{"name": "panels", "rules": [{"record": f"q{i}", "expr": q} for i, q in enumerate(queries)]}]}
        subprocess.run(["promtool", "check", "rules", self.write(rules)], check=True, capture_output=True)

    @unittest.skipUnless(shutil.which("promtool"), "needs promtool")
    def test_the_alert_on_not_scheduling_spares_a_passive_berth(self):
        def case(*replicas: tuple[int, int], fires: bool) -> dict:
            series = [{"series": f'berth_{name}{{job="berth",instance="{i}"}}', "values": f"{value}+0x10"}
                      for i, values in enumerate(replicas) for name, value in zip(("granting", "passive"), values)]
            query = 'count(ALERTS{alertname="BerthNotScheduling",alertstate="firing"}) or vector(0)'
            return {"interval": "1m", "input_series": series,
                    "promql_expr_test": [{"expr": query, "eval_time": "5m", "exp_samples": [{"value": int(fires)}]}]}

        cases = [case((1, 0), (0, 0), fires=False), case((0, 1), (0, 1), fires=False), case((0, 0), (0, 0), fires=True),
                 case((0, 1), (0, 0), fires=True), case(fires=True)]
        file = self.write({"rule_files": [str(CHART / "alerts.yaml")], "tests": cases})
        run = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)

    @unittest.skipUnless(shutil.which("promtool"), "needs promtool")
    def test_the_alerts_on_progress_fire_for_their_faults_and_not_for_a_healthy_leader(self):
        bound, placed = "scheduler_pod_scheduling_attempts_count", 'scheduler_schedule_attempts_total{result="scheduled"}'
        idle = {"berth_granting": "1", "berth_passive": "0", "berth_standbys": "1", "berth_serves_standbys": "1",
                "berth_open_grants": "0", "berth_unfenceable_pods": "0", "berth_ledger_commit_age_seconds": "0",
                "berth_ledger_disk_hung": "0", bound: "7", placed: "7", 'scheduler_pending_pods{queue="active"}': "0"}

        def case(alert: str | None, changes: dict) -> dict:
            series = [{"series": name, "values": f"{value if '+' in value else value + '+0'}x20"}
                      for name, value in (idle | changes).items()]
            samples = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
            query = 'count by (alertname) (ALERTS{alertstate="firing"})'
            return {"interval": "1m", "input_series": series,
                    "promql_expr_test": [{"expr": query, "eval_time": "15m", "exp_samples": samples}]}

        cases = [case(None, {}),
                 case(None, {bound: "7+50", placed: "7+50", "berth_open_grants": "9"}),
                 case(None, {"berth_open_grants": "1", "berth_unfenceable_pods": "1"}),
                 case(None, {"berth_standbys": "0", "berth_serves_standbys": "0"}),
                 case("BerthLeaderBindsNothing", {placed: "7+50"}),
                 case("BerthLeaderBindsNothing", {"berth_open_grants": "9"}),
                 case("BerthLeaderBindsNothing", {'scheduler_pending_pods{queue="active"}': "3"}),
                 case("BerthCommitStuck", {"berth_ledger_commit_age_seconds": "0+60"}),
                 case("BerthDiskHung", {"berth_ledger_disk_hung": "1"}),
                 case("BerthNoStandby", {"berth_standbys": "0"})]
        file = self.write({"rule_files": [str(CHART / "alerts.yaml")], "tests": cases})
        run = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)


if __name__ == "__main__":
    main()
