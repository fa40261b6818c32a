"""Runs clang-tidy-16 on the build's translation units: all of them, or those that hold a file that is named.

A unit that has passed is not checked again until its preprocessed text or the rules change.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RULES = ROOT / ".clang-tidy"
SCOPE_SOURCE = ROOT / "scripts/tidy_scope.cc"
SCOPE = ROOT / "build/tidy_scope.so"
LLVM_HEADERS = "-isystem/usr/lib/llvm-16/include"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "berth/tidy"


@dataclass
class Unit:
    path: Path
    flags: list[str]

    def sources(self) -> list[Path]:
        """The unit itself, and the source files that it joins."""
        joined = re.findall(r'^#include "(.*\.cc)"', self.path.read_text(), re.MULTILINE)
        return [self.path, *(ROOT / name for name in joined)]


def compile_flags(command: str) -> list[str]:
    words = shlex.split(command)
    kept = [word for word in words if word.startswith(("-I", "-D", "-std", "-include"))]
    return kept + [f"-isystem{value}" for option, value in zip(words, words[1:]) if option == "-isystem"]


def units_of(sources: set[Path]) -> list[Unit]:
    commands = json.loads((ROOT / "build/compile_commands.json").read_text())
    built = [Unit(Path(each["file"]), compile_flags(each["command"])) for each in commands]
    units = [unit for unit in built if unit.path.suffix == ".cc" and sources & set(unit.sources())]
    # The examples and the fuzz targets are not part of this build.
    others = sources.difference(*(unit.sources() for unit in units))
    flags = [f"-I{ROOT}", f"-I{ROOT}/build", LLVM_HEADERS, "-std=c++20"]
    return units + [Unit(path, flags) for path in sorted(others)]


def check(unit: Unit) -> str:
    """Returns the complaints."""
    text = subprocess.run(["g++", "-E", "-C", "-P", *unit.flags, f"-ffile-prefix-map={ROOT}=.", unit.path],
                          capture_output=True).stdout
    stamp = PASSED / hashlib.sha256(text + RULES.read_bytes()).hexdigest()
    if text and stamp.exists():
        return ""
    options = ["--quiet", f"--load={SCOPE}", f"--config-file={RULES}"]
    run = subprocess.run(["clang-tidy-16", *options, str(unit.path), "--", *unit.flags], capture_output=True, text=True)
    if run.returncode != 0:
        return run.stdout or run.stderr
    stamp.touch()
    return ""


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    if not SCOPE.exists() or SCOPE.stat().st_mtime < SCOPE_SOURCE.stat().st_mtime:
        subprocess.run(["clang++-16", "-std=c++17", "-shared", "-fPIC", LLVM_HEADERS, SCOPE_SOURCE, "-o", SCOPE],
                       check=True)
    listed = subprocess.run(["git", "ls-files", "*.cc"], cwd=ROOT, capture_output=True, text=True, check=True)
    units = units_of({ROOT / name for name in sys.argv[1:] or listed.stdout.split()})
    failed = False
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for complaints in pool.map(check, units):
            print(complaints, end="", flush=True)
            failed |= bool(complaints)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
