"""Runs clang-tidy-16 on every C++ file, or on those named.

Nearly all of its time goes into library headers, so files with the same flags are checked several to a translation
unit. A unit that has passed is not checked again until its preprocessed text or the rules change.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RULES = ROOT / ".clang-tidy"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "berth/tidy"
FILES_PER_UNIT = 16
# What a file declares at namespace scope, roughly.
DECLARED = re.compile(r"^(?:class|struct|using) (\w+)(?!::)\b|^[\w\[][^=(\n]*[ &*](\w+)(?:\(| =|\{)", re.MULTILINE)


@dataclass
class Unit:
    flags: list[str]
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def compile_flags(command: str) -> list[str]:
    words = shlex.split(command)
    kept = [word for word in words if word.startswith(("-I", "-D", "-std", "-include"))]
    return kept + [f"-isystem{value}" for option, value in zip(words, words[1:]) if option == "-isystem"]


def units_of(sources: list[Path]) -> list[Unit]:
    commands = json.loads((ROOT / "build/compile_commands.json").read_text())
    flags_of = {Path(each["file"]): compile_flags(each["command"]) for each in commands}
    units: list[Unit] = []
    for source in sources:
        flags = flags_of.get(source, [f"-I{ROOT}", "-std=c++20"])
        names = {kind or function for kind, function in DECLARED.findall(source.read_text())} - {"Clock", "berth"}
        fits = (unit for unit in units if unit.flags == flags and len(unit.files) < FILES_PER_UNIT)
        unit = next((unit for unit in fits if not unit.names & names), None) or Unit(flags)
        if not unit.files:
            units.append(unit)
        unit.files.append(source)
        unit.names |= names
    return units


def check(unit: Unit) -> str:
    """Returns the complaints."""
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.writelines(f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in unit.files)
        joined.flush()
        text = subprocess.run(["g++", "-E", "-C", "-P", *unit.flags, joined.name], capture_output=True).stdout
        stamp = PASSED / hashlib.sha256(text + RULES.read_bytes()).hexdigest()
        if text and stamp.exists():
            return ""
        run = subprocess.run(["clang-tidy-16", "--quiet", f"--config-file={RULES}", joined.name, "--", *unit.flags],
                             capture_output=True, text=True)
    if run.returncode == 0:
        stamp.touch()
        return ""
    if not re.search("error: .*(redefinition|ambiguous|overloaded)", run.stdout) or len(unit.files) == 1:
        return run.stdout or run.stderr
    # Two of the files may clash.
    return "".join(check(Unit(unit.flags, unit.files[half::2])) for half in (0, 1))


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    listed = subprocess.run(["git", "ls-files", "*.cc"], cwd=ROOT, capture_output=True, text=True, check=True)
    units = units_of([ROOT / name for name in sys.argv[1:] or listed.stdout.split()])
    failed = False
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for complaints in pool.map(check, units):
            print(complaints, end="", flush=True)
            failed |= bool(complaints)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
