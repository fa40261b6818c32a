"""The builds with sanitizers, which take too long to compile here, can at least be configured."""

import subprocess

from harness import ROOT, FileTest, main


class PresetTest(FileTest):
    def test_each_sanitizer_preset_configures(self):
        for preset in ("asan", "tsan"):
            with self.subTest(preset):
                run = subprocess.run(["cmake", "--preset", preset, "-B", self.dir / preset], cwd=ROOT,
                                     capture_output=True, text=True)
                self.assertEqual(run.returncode, 0, run.stderr)


if __name__ == "__main__":
    main(needs_cluster=False)
