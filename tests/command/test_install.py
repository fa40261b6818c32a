"""Berth away from its checkout: installed, packaged, and as a library for a plugin."""

import json
import os
import shutil
import subprocess
import unittest

from harness import ROOT, FileTest, main, node, pod

BUILD = os.environ.get("BERTH_BUILD", ROOT / "build")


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
        self.call("cmake", "--install", BUILD, "--prefix", self.dir / "prefix")
        shutil.copytree(ROOT / "examples/plugin", self.dir / "source")
        self.call("cmake", "-S", "source", "-B", "out", f"-DCMAKE_PREFIX_PATH={self.dir}/prefix")
        self.call("cmake", "--build", "out")

        def member(name: str, gang: str) -> dict:
            made = pod(name)
            made["metadata"]["labels"]["example.com/gang"] = gang
            return made

        cool, down = {"example.com/cool": ""}, {"example.com/maintenance": ""}
        file = self.write([node("warm"), node("cool", "1", **cool), node("down", **cool, **down),
                           member("pair-1", "pair"), member("alone", "alone"), member("pair-2", "pair")])
        result = json.loads(
            self.call("out/rack-scheduler", "simulate", "-f", file, "--config", "source/config.yaml", "-o", "json")
        )
        self.assertEqual({each["pod"]: each["node"] for each in result["placements"]},
                         {"default/pair-1": "cool", "default/pair-2": "cool"})
        self.assertIn("waiting too long for plugin Racks", result["unschedulable"][0]["message"])


if __name__ == "__main__":
    main(needs_cluster=False)
