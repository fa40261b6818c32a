"""The manual's examples that need no cluster print what the manual shows, which may leave lines out."""

import json
import re
import shlex
import subprocess
import textwrap

from harness import ROOT, FileTest, berth, main, pod
from manual import blocks
from workloads import ZONE

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
CONFIG = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"


class ManualTest(FileTest):
    def test_each_console_example(self):
        examples = [(page, block) for page in PAGES for block in blocks(page, "console")]
        self.assertGreater(len(examples), 5)
        for page, block in examples:
            for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
                command, *shown = example.splitlines()
                if not command.startswith("berth ") or "examples/" not in command:
                    continue
                with self.subTest(page.name, command=command):
                    run = berth(*shlex.split(command)[1:], cwd=ROOT)
                    self.assertIn(run.returncode, (0, 3), run.stderr)
                    parts = [r"\s+".join(map(re.escape, part.split())) for line in shown for part in line.split("…")]
                    self.assertRegex(run.stdout, "(?s)" + ".*?".join(filter(None, parts)))

    def test_each_manifest_and_piece_of_a_profile_is_read_without_a_warning(self):
        examples = [block for page in PAGES for block in blocks(page, "yaml") if "Farm" not in block]
        self.assertGreater(len(examples), 2)
        for block in examples:
            if block.startswith(("pluginConfig:", "plugins:")):
                block = CONFIG + "profiles:\n-\n" + textwrap.indent(block, "  ")
            elif block.startswith("profiles:"):
                block = CONFIG + block
            flag = "--config" if "KubeSchedulerConfiguration" in block else "-f"
            run = berth("simulate", "-f", ROOT / "examples/demo/nodes.yaml", flag, self.write(block))
            self.assertEqual((run.returncode, run.stderr), (0, ""), block)

    def test_each_piece_of_a_plugin_compiles(self):
        headers = ("cli/app.h", "plugins/builtin.h", "framework/profile/trial.h", "framework/plugin/holds.h")
        source = "".join(f'#include "{each}"\n' for each in headers) + """using namespace berth;
            struct Racks : Plugin { explicit Racks(const PluginContext&); };
            extern int argc; extern char** argv; extern Registry registry; extern Handle& handle;
            extern Profile& profile; extern Pod pod, *victim; extern NodeInfo node;"""
        for number, block in enumerate(blocks(ROOT / "docs/plugins.md", "cpp")):
            source += f"auto example{number}() {{\n{block}}}\n"
        run = subprocess.run(["c++", "-std=c++20", "-fsyntax-only", "-I", ROOT, self.write(source, "manual.cc")],
                             capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stderr)

    def test_the_fields_of_each_json_example_are_in_the_output(self):
        simulated, answered, explained = (
            json.loads(re.sub("//.*", "", each)) for page in ("simulate", "explain")
            for each in blocks(ROOT / f"docs/{page}.md", "jsonc")[0].split("\n\n"))
        questions = ["--fit", "deployment/web", "--add-like", "spot-a1", "--removable"]
        for shown, command, flags in [(simulated, "simulate", ["--fail-each", ZONE]), (answered, "capacity", questions),
                                      (explained, "explain", [])]:
            run = berth(command, "-f", ROOT / "examples/demo", "-o", "json", *flags)
            self.assertLessEqual(set(shown), set(json.loads(run.stdout)))

    def test_each_link_leads_to_a_file_and_a_heading(self):
        for page in PAGES:
            for file, anchor in re.findall(r"\w\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
                target = page.parent / file if file else page
                with self.subTest(page.name, link=f"{file}#{anchor}"):
                    self.assertTrue(target.exists())
                    if anchor:
                        headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                        self.assertIn(anchor, [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings])

    def test_the_table_of_workload_kinds(self):
        table, = blocks(ROOT / "docs/simulate.md", "yaml", "Other projects' workloads")
        farm = {"apiVersion": "example.com/v1", "kind": "Farm", "metadata": {"name": "render"},
                "spec": {"size": 3, "roles": [{"name": "worker", "template": {"spec": pod("worker")["spec"]}}]}}
        result = self.result("simulate", ROOT / "examples/demo", "--workload-kinds", self.write(table, "kinds.yaml"),
                             "--apply", self.write(farm, "farm.yaml"))
        self.assertEqual([each["bound"] for each in result["workloads"] if each["workload"].startswith("Farm")], [3])


if __name__ == "__main__":
    main(needs_cluster=False)
