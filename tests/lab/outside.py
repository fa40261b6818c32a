"""Builds a scheduler with plugins of its own, as a user would: away from the checkout, against the installed package."""

import os
import shutil
import subprocess
from pathlib import Path

from harness import ROOT

BUILD = os.environ.get("BERTH_BUILD", ROOT / "build")


def build_outside(source: Path, folder: Path) -> Path:
    """Installs Berth and builds a copy of `source`, all below `folder`. Returns the folder that has the program."""
    shutil.copytree(source, folder / "source")
    for argv in (["--install", BUILD, "--prefix", folder / "prefix"],
                 ["-S", "source", "-B", "out", f"-DCMAKE_PREFIX_PATH={folder}/prefix"], ["--build", "out"]):
        run = subprocess.run(["cmake", *map(str, argv)], cwd=folder, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
    return folder / "out"
