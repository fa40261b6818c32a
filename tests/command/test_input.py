"""Files as users save and type them, and files that are broken or too large."""

import json
import os
import random
import resource

from harness import ROOT, FileTest, berth, config, controller, main, node, pod, policy, unit

NODE = """\
apiVersion: v1
kind: Node
metadata: {name: n1}
status:
  allocatable: {cpu: "2", memory: "1000000000", pods: "10"}
"""
POD = """\
apiVersion: v1
kind: Pod
metadata: {name: p1}
spec:
  containers:
  - name: main
    resources:
      requests: {cpu: 1500m, memory: 500M}
"""
CLEAN = NODE + "---\n" + POD


def within_4_gib():
    if not os.environ.get("BERTH_SANITIZE"):
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


class InputTest(FileTest):
    def refusal(self, content, *flags) -> str:
        file = content if isinstance(content, os.PathLike) else self.write(content)
        run = berth("simulate", "-f", file, *flags, preexec_fn=within_4_gib)
        self.assertEqual((run.returncode, run.stdout), (2, ""), run.stderr)
        return run.stderr

    def test_other_ways_of_saving_give_the_clean_result(self):
        merged = POD.replace("spec:\n", "spec:\n  overhead: &none {cpu: 0, memory: 0}\n").replace(
            "{cpu: 1500m, memory: 500M}", "{<<: [{cpu: 1500m}, *none], memory: 500M}")
        variants = {
            "crlf": CLEAN.replace("\n", "\r\n"), "bom": "\ufeff" + CLEAN, "order": POD + "---\n" + NODE,
            "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"), "merge keys": NODE + "---\n" + merged,
            "helm": f"---\n# Source: a.yaml\n---\n# Source: b.yaml\n{NODE}---\n\n---\n{POD}...\n",
            "nulls": CLEAN + "  affinity:\n  tolerations: ~\n  nodeSelector: null\nstatus: {}\n",
            "numbers": CLEAN.replace('"2"', "2").replace("1500m", "1.5").replace("500M", "5e8").replace('"10"', "10"),
            "repeated key": CLEAN.replace("{cpu: 1500m,", "{cpu: 9, cpu: 1500m,"),
            "limits": CLEAN.replace("requests", "limits"), "capacity": CLEAN.replace("allocatable", "capacity")}
        expected = self.result("explain", CLEAN)
        self.assertEqual(expected["pods"][0]["feasible"][0]["scores"]["NodeResourcesFit"], 37)
        for name, text in variants.items():
            with self.subTest(name):
                self.assertEqual(self.result("explain", text), expected)

    def test_json_in_each_wrapping(self):
        objects = [node("n1"), pod("p1")]
        bare = [{key: value for key, value in each.items() if key not in ("kind", "apiVersion")} for each in objects]
        listed = json.dumps({"apiVersion": "v1", "items": objects, "kind": "List"}, indent=4)
        typed = "".join(json.dumps({"kind": f"{kind}List", "apiVersion": "v1", "items": [item]})
                        for kind, item in zip(("Node", "Pod"), bare))
        for text in (listed, "\ufeff" + listed, listed.encode("utf-16"), typed, "\n---\n".join(map(json.dumps, objects))):
            self.assertEqual(self.placed(text), {"p1": "n1"})
        self.assertIn("default/p1  n1", berth("simulate", "-f", "-", input=listed).stdout)

    def test_the_order_of_other_objects_changes_nothing(self):
        case = json.loads((ROOT / "tests/conformance/everything-1/cluster.json").read_text())["items"]
        pods = [each for each in case if each["kind"] == "Pod"]
        others = [each for each in case if each["kind"] != "Pod"]
        expected = self.result("simulate", case)
        random.Random(1).shuffle(others)
        self.assertEqual(self.result("simulate", pods + others), expected)

    def test_a_mistake_is_named_with_its_file_and_place(self):
        mistakes = {
            CLEAN.replace("500M", "500MB"): ':7: Pod p1: spec.containers[0].resources.requests.memory: "500MB" is not a',
            CLEAN.replace("requests", "request"): ":7: Pod p1: spec.containers[0].resources.request: unknown field",
            CLEAN.replace("cpu: 1500m", "CPU: 1"): ":7: Pod p1: spec.containers[0].resources.requests.CPU: is not cpu",
            CLEAN.replace("{name: p1}", "{name: p1, labels: {v: 1.10}}"): ":7: Pod p1: metadata.labels.v: must be text",
            CLEAN.replace("  - name", "\t- name"): ":12:1: invalid YAML",
            CLEAN + "  priorityClassName: gold\n": ":7: Pod default/p1: priorityClassName: the files have no PriorityClass",
            NODE + POD: ':6: key "apiVersion" is given twice',
            "items:\n- kind: Node\n  kind: Pod\n": ':3: key "kind" is given twice (is a dash missing?)',
            CLEAN + "==== START logs for x ====\n": ":15: the file ends in the middle of a container's logs",
            CLEAN + "==== START logs for x ====\n\n==== END logs for x ====\n---\nhi\n": ":19: expected a Kubernetes",
            "kind: Deployment\napiVersion: extensions/v1beta1\n": ":1: Deployment: Kubernetes has no Deployment in",
            "name: {{ .Values.name }}\n": ":1: a key must be text",
            "hello\n": ":1: expected a Kubernetes object",
            "kind: Deploymnet\napiVersion: apps/v1\n": ":1: Deploymnet: Kubernetes has no Deploymnet in",
            "kind\u00a0: Pod\n": ':1: key "kind\u00a0" has a no-break space',
            '{"items": [\n{"kind": "Pod",\n"a": tru}]}': ":3: invalid JSON",
            '{"items": [\n{"kind": "Pod"': ":2: the file ends in the middle"}
        for text, message in mistakes.items():
            with self.subTest(message):
                self.assertIn("input.yaml" + message, self.refusal(text))
        self.assertIn("absent.yaml: No such file", self.refusal(self.dir / "absent.yaml"))

    def test_a_character_that_looks_like_a_space_is_named(self):
        for plain, pasted, cause in [("kind: Pod", "kind:\u00a0Pod", "line 8 has a no-break space"),
                                     ("cpu: 1500m", "cpu: \u00a01500m", "has a no-break space"),
                                     ("  - name", "\t- name", "line 12 is indented with a tab")]:
            self.assertIn(cause, self.refusal(CLEAN.replace(plain, pasted)))
        self.assertIn("Markdown fence", self.refusal(f"```yaml\n{CLEAN}```\n"))
        self.assertNotIn("no-break", self.refusal("# A\u00a0comment\nhello\n"))

    def test_a_folders_other_files_are_skipped_and_its_damaged_ones_are_not(self):
        self.write(CLEAN)
        self.write({"info": {"major": "1"}}, "version.json")
        self.write([{"verbs": ["list"], "resources": ["pods"]}], "rights.json")
        self.assertEqual(self.placed(self.dir), {"p1": "n1"})
        self.assertIn("rights.json and 1 more: no Kubernetes objects", self.log)
        self.write(json.dumps([node("n2")])[:40], "nodes.json")
        self.assertIn("nodes.json:1: ", self.refusal(self.dir))

    def test_what_must_be_rendered_first_is_refused_by_name(self):
        self.write(CLEAN)
        for name, tool in (("kustomization.yaml", "kubectl kustomize"), ("Chart.yaml", "helm template")):
            file = self.write("resources: [input.yaml]\n", name)
            self.assertRegex(self.refusal(self.dir), f"{name}: .*{tool}")
            file.unlink()
        alone = "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}"
        self.assertIn("kubectl kustomize", self.refusal(alone))

    def test_odd_settings_that_kube_scheduler_accepts(self):
        licensed = pod("p")
        licensed["spec"]["containers"][0]["resources"]["limits"] = {"example.com/licence": "1"}
        verbless = {"managedResources": [{"name": "example.com/licence", "ignoredByScheduler": True}]}
        self.assertEqual(self.placed([node("n"), licensed], extenders=[verbless]), {"p": "n"})

        def score(*resources: tuple[str, int]) -> int:
            strategy = {"type": "LeastAllocated", "resources": [{"name": name, "weight": by} for name, by in resources]}
            profile = {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}]}
            feasible = self.result("explain", [node("n", "1"), pod("p", 900)], profiles=[profile])["pods"][0]["feasible"]
            return feasible[0]["scores"]["NodeResourcesFit"]

        self.assertEqual(score(("cpu", 1), ("memory", 1), ("cpu", 2)), score(("cpu", 3), ("memory", 1)))

    def test_a_kind_that_only_a_disabled_plugin_reads_is_skipped(self):
        off = {"plugins": {"multiPoint": {"disabled": [{"name": "ResourcePolicy"}]}}}
        self.assertEqual(self.placed([node("n"), policy(unit("od", 1)), pod("p")], profiles=[off]), {"p": "n"})

    def test_what_is_not_used_is_mentioned(self):
        self.placed(CLEAN + "  nodeSelecter: {a: b}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}\n")
        self.assertIn("input.yaml:7: unknown field spec.nodeSelecter is ignored", self.log)
        self.assertIn("1 ConfigMap", self.log)
        self.placed("")
        self.assertIn("input.yaml holds no objects", self.log)

    def test_of_a_repeated_key_the_later_value_counts(self):
        chart = "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n  labels: {app: a, app: a}\n"
        self.assertEqual(self.placed(CLEAN + chart), {"p1": "n1"})
        self.assertNotIn("warning", self.log)
        self.assertEqual(self.placed(CLEAN + "  nodeSelector: {}\n  nodeSelector: {pool: none}\n"), {})
        self.assertIn('input.yaml:16: key "nodeSelector" is given twice; the later value counts', self.log)
        text = json.dumps([node("n1"), pod("p1", nodeSelector={"pool": "none"}, later={})])
        self.assertEqual(self.placed(text.replace('"later"', '"nodeSelector"')), {"p1": "n1"})
        self.assertIn('input.yaml:1: key "nodeSelector" is given twice', self.log)

    def test_a_mistake_in_the_configuration_is_named(self):
        mistakes = {
            'unknown field "profile"': {"profile": []},
            'profiles[0].plugins.score.enabled[0]: unknown plugin "Fast"':
                {"profiles": [{"plugins": {"score": {"enabled": [{"name": "Fast"}]}}}]},
            'profiles[0].plugins.bind.enabled[0]: plugin "NodeName" does not extend bind':
                {"profiles": [{"plugins": {"bind": {"enabled": [{"name": "NodeName"}]}}}]},
            'profiles[0].pluginConfig[0].args: unknown field "weight"':
                {"profiles": [{"pluginConfig": [{"name": "InterPodAffinity", "args": {"weight": 1}}]}]},
            "leaderElection: the lease duration must exceed": {"leaderElection": {"leaseDuration": "1s"}}}
        for message, settings in mistakes.items():
            self.assertIn(
                "config.json: " + message, self.refusal(CLEAN, "--config", self.write(config(**settings), "config.json"))
            )

    def test_input_past_a_limit_is_refused(self):
        laughs = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 60))
        wide = "items:\n- &a [" + "x," * 100_000 + "]\n" + "- *a\n" * 100_000
        claims = controller("StatefulSet", pod("db"), replicas=1_000_000,
                            volumeClaimTemplates=[{"metadata": {"name": f"data-{i}"}} for i in range(100)])
        noted = controller("Deployment", pod("web"), replicas=1_000_000)
        noted["spec"]["template"]["metadata"]["annotations"] = {"note": "x" * 100_000}
        with open(self.dir / "input.yaml", "wb") as sparse:
            sparse.truncate(3 << 30)
        self.assertIn("input.yaml: larger than the limit", self.refusal(self.dir / "input.yaml"))
        for content, cause in [("[" * 100_000, "nested deeper"), ('{"a":' * 100_000, "nested deeper"),
                               (laughs, "larger than the limit"), (wide, "aliases expand past"),
                               ([claims], "templates expand past"), ([noted], "templates expand past"),
                               ([controller("Deployment", pod("web"), replicas=2_000_000_000)], "workloads expand past")]:
            self.assertRegex(self.refusal(content), r"input\.yaml:\d+: .*" + cause)

    def test_names_stay_text_on_a_terminal(self):
        run = berth("simulate", "-f", self.write([node("n1", pool="a"), pod("red\x1b[31m\nline"), policy(unit("a", 1))]))
        self.assertIn(r"default/red\033[31m\nline", run.stdout)


if __name__ == "__main__":
    main(needs_cluster=False)
