"""The manual's examples that need no cluster print what the manual shows, which may leave lines out."""

import re
import shlex

from harness import ROOT, FileTest, berth, main
from manual import blocks


class ManualTest(FileTest):
    def test_each_console_example(self):
        examples = [(page, block) for page in ROOT.glob("docs/*.md") for block in blocks(page, "console")]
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

    def test_the_table_of_workload_kinds(self):
        table, farm = blocks(ROOT / "docs/simulate.md", "yaml", "Other projects' workloads")
        result = self.result("simulate", ROOT / "examples/demo", "--workload-kinds", self.write(table, "kinds.yaml"),
                             "--apply", self.write(farm, "farm.yaml"))
        self.assertEqual([each["bound"] for each in result["workloads"] if each["workload"].startswith("Farm")], [3])


if __name__ == "__main__":
    main(needs_cluster=False)
