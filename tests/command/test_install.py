"""Berth away from its checkout: installed, packaged, and as a library for a plugin."""

import json
import os
import shutil
import subprocess
import unittest

from harness import ROOT, FileTest, main, node, pod
from manual import blocks
from outside import BUILD, build_outside


@unittest.skipIf(os.environ.get("BERTH_SANITIZE"), "a sanitised build is not for installing")
class InstallTest(FileTest):
    def call(self, *argv) -> str:
        run = subprocess.run(list(map(str, argv)), cwd=self.dir, capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)
        return run.stdout

    def test_the_package_runs_the_demo(self):
        self.call("cpack", "--config", f"{BUILD}/CPackConfig.cmake", "-B", self.dir)
        package = next(self.dir.glob("berth_*.deb"))
        self.assertIn("librocksdb", self.call("dpkg-deb", "-f", package, "Depends"))
        self.call("dpkg-deb", "-x", package, "root")
        self.assertIn(
            "on-demand 3/3, spot 7", self.call("root/usr/bin/berth", "simulate", "-f", "root/usr/share/berth/examples/demo")
        )

    def test_the_example_plugin_builds_against_the_installed_package(self):
        program = build_outside(ROOT / "examples/plugin", self.dir) / "rack-scheduler"

        def member(name: str, gang: str) -> dict:
            made = pod(name)
            made["metadata"]["labels"]["example.com/gang"] = gang
            return made

        cool, down = {"example.com/cool": ""}, {"example.com/maintenance": ""}
        file = self.write([node("warm"), node("cool", "1", **cool), node("down", **cool, **down),
                           member("pair-1", "pair"), member("alone", "alone"), member("pair-2", "pair")])
        result = json.loads(
            self.call(program, "simulate", "-f", file, "--config", "source/config.yaml", "-o", "json")
        )
        self.assertEqual({each["pod"]: each["node"] for each in result["placements"]},
                         {"default/pair-1": "cool", "default/pair-2": "cool"})
        self.assertIn("waiting too long for plugin Racks", result["unschedulable"][0]["message"])
        *_, shown = blocks(ROOT / "docs/plugins.md", "sh")[0].splitlines()
        self.assertIn("Placed", self.call("env", "-C", ROOT, program, *shown.split()[1:]))

    def test_the_project_builds_without_a_features_folder_and_its_line(self):
        copy = self.dir / "copy"
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "build-*", "tests", "resource_policy"))
        builtin = copy / "plugins/builtin.cc"
        builtin.write_text(builtin.read_text().replace("  add_resource_policy(registry);\n", ""))
        # The same preset and folder as the real build's let ccache supply nearly every object.
        self.call("cmake", "-S", copy, "--preset", "default", "-DBUILD_TESTING=OFF")
        self.call("cmake", "--build", copy / "build", "-j", 2, "--target", "berth")
        self.assertNotIn("resourcepolicies", self.call(copy / "build/berth", "rbac"))
        result = json.loads(self.call(copy / "build/berth", "simulate", "-f", ROOT / "examples/demo", "-o", "json"))
        self.assertTrue(result["placements"])
        self.assertIn("1 ResourcePolicy", json.dumps(result["notices"]))


if __name__ == "__main__":
    main(needs_cluster=False)
