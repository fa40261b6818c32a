"""Runs clang-tidy-16 on every C++ file.

A file that has passed is not checked again until its preprocessed text or the rules change.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "berth/tidy"


def compile_flags(command: str) -> list[str]:
    words = shlex.split(command)
    kept = [word for word in words if word.startswith(("-I", "-D", "-std"))]
    for option, value in zip(words, words[1:]):
        if option == "-isystem":
            kept += [option, value]
    return kept


def check(source: Path, flags: list[str]) -> str:
    """Returns the complaints."""
    text = subprocess.run(["g++", "-E", "-C", "-P", *flags, source], capture_output=True).stdout
    stamp = PASSED / hashlib.sha256(text + (ROOT / ".clang-tidy").read_bytes()).hexdigest()
    if text and stamp.exists():
        return ""
    run = subprocess.run(["clang-tidy-16", "--quiet", str(source), "--", *flags], capture_output=True, text=True)
    if run.returncode != 0:
        return run.stdout or run.stderr
    stamp.touch()
    return ""


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    commands = json.loads((ROOT / "build/compile_commands.json").read_text())
    flags = {Path(each["file"]): compile_flags(each["command"]) for each in commands}
    listed = subprocess.run(["git", "ls-files", "*.cc"], cwd=ROOT, capture_output=True, text=True, check=True)
    sources = [ROOT / name for name in sys.argv[1:] or listed.stdout.split()]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        complaints = list(pool.map(lambda path: check(path, flags.get(path, [f"-I{ROOT}", "-std=c++20"])), sources))
    print("".join(complaints), end="")
    return 1 if any(complaints) else 0


if __name__ == "__main__":
    sys.exit(main())
