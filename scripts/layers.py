"""Checks that folders include each other one way only, as docs/architecture.md describes."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each folder of framework/ may use those before it.
FRAMEWORK = ["support", "model", "json", "config", "io", "cluster", "plugin", "profile", "scan", "scheduler", "ledger",
             "parallel"]
# A built-in plugin uses no more of the framework than an outside one is meant to.
PUBLIC = [f"framework/{name}" for name in FRAMEWORK[:FRAMEWORK.index("profile") + 1]]
MAY_USE = {
    **{f"framework/{name}": [f"framework/{lower}" for lower in FRAMEWORK[:i]] for i, name in enumerate(FRAMEWORK)},
    "plugins": PUBLIC,
    "proto": ["framework"],
    "storage": ["framework", "proto"],
    "kube": [*PUBLIC, "framework/ledger/lease.h"],
    "simulation": ["framework", "kube"],
    "actors": ["framework", "proto", "storage", "kube"],
    "cli": ["framework", "plugins/builtin.h", "proto", "storage", "kube", "simulation", "actors"],
}
# What must not appear in a folder's text, and why.
FORBIDDEN = [
    (("framework", "plugins"), r"#include <(caf|rocksdb|curl)/|_clock::now\(", "does no I/O and reads no clock"),
    (("framework", "actors", "kube"), r"ResourcePolic|[Dd]eletion.?[Cc]ost", "leaves that feature to its plugin"),
]


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def complaints(path: str, text: str) -> Iterator[str]:
    folder = next((each for each in MAY_USE if is_within(path, each)), None)
    if folder is None:
        if is_within(path, "framework"):
            yield f"{path}: its folder has no place in the order of scripts/layers.py"
        return
    for number, line in enumerate(text.splitlines(), 1):
        included = re.match(r'#include "(.*/.*)"', line)
        if included and not any(is_within(included[1], each) for each in [folder, *MAY_USE[folder]]):
            yield f"{path}:{number}: {folder} may not use {included[1]}"
        for folders, pattern, reason in FORBIDDEN:
            if path.split("/")[0] in folders and re.search(pattern, line):
                yield f"{path}:{number}: {path.split('/')[0]} {reason}"


def main() -> int:
    listed = subprocess.run(["git", "ls-files", "*.cc", "*.h"], cwd=ROOT, capture_output=True, text=True, check=True)
    found = [each for path in listed.stdout.split() for each in complaints(path, (ROOT / path).read_text())]
    for each in found:
        print(each)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
