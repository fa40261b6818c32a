#!/usr/bin/env python3
"""Packs Berth and the libraries that it loads into a container image, as an OCI archive. Needs no container engine.

Usage: image.py PROGRAM ARCHIVE. The same inputs give the same bytes.
"""

import gzip
import hashlib
import io
import json
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

USER = 65532
DATA_DIR = "/var/lib/berth"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
OCI = "application/vnd.oci.image."


def output_of(*argv: str) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


def files_for(program: str) -> dict[str, bytes]:
    """By their paths in the image."""
    libraries = output_of("ldd", program)
    if "not found" in libraries:
        raise SystemExit(f"{program} lacks libraries:\n{libraries}")
    files = {path: Path(path).read_bytes() for path in [*re.findall(r"(/\S+) \(0x", libraries), CERTIFICATES]}
    with tempfile.TemporaryDirectory() as folder:
        output_of("strip", "-o", f"{folder}/berth", program)
        files["/usr/bin/berth"] = Path(folder, "berth").read_bytes()
    files["/etc/passwd"] = f"berth:x:{USER}:{USER}::{DATA_DIR}:/nonexistent\n".encode()
    files["/etc/group"] = f"berth:x:{USER}:\n".encode()
    files["/usr/share/doc/berth/LICENSE"] = (Path(__file__).resolve().parents[1] / "LICENSE").read_bytes()
    return files


def tar_of(files: dict[str, bytes], owned_folder: str | None = None) -> bytes:
    folders = {owned_folder} if owned_folder else set()
    folders |= {str(parent) for path in [*files, *folders] for parent in Path(path).parents} - {"/", "."}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path in sorted([*folders, *files]):
            content = files.get(path, b"")
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.type = tarfile.DIRTYPE if path in folders else tarfile.REGTYPE
            entry.mode = 0o755 if path in folders or content.startswith(b"\x7fELF") else 0o644
            entry.uid = entry.gid = USER if path == owned_folder else 0
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def image_of(layer: bytes, version: str) -> dict[str, bytes]:
    """The files of the archive."""
    files: dict[str, bytes] = {}

    def add_blob(kind: str, content: bytes) -> dict[str, object]:
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"mediaType": OCI + kind, "digest": f"sha256:{digest}", "size": len(content)}

    config = {"architecture": ARCHITECTURES[platform.machine()], "os": "linux",
              "config": {"User": f"{USER}:{USER}", "Env": ["PATH=/usr/bin"], "Entrypoint": ["/usr/bin/berth"],
                         "WorkingDir": DATA_DIR},
              "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}}
    manifest = {"schemaVersion": 2, "mediaType": OCI + "manifest.v1+json",
                "config": add_blob("config.v1+json", json.dumps(config).encode()),
                "layers": [add_blob("layer.v1.tar+gzip", gzip.compress(layer, 6, mtime=0))]}
    names = {"org.opencontainers.image.ref.name": version, "io.containerd.image.name": f"docker.io/library/berth:{version}"}
    entry = add_blob("manifest.v1+json", json.dumps(manifest).encode()) | {"annotations": names}
    index = {"schemaVersion": 2, "mediaType": OCI + "index.v1+json", "manifests": [entry]}
    files["index.json"] = json.dumps(index).encode()
    files["oci-layout"] = json.dumps({"imageLayoutVersion": "1.0.0"}).encode()
    return files


def main() -> None:
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    program, archive = sys.argv[1:]
    version = output_of(program, "--version").split()[-1]
    Path(archive).write_bytes(tar_of(image_of(tar_of(files_for(program), DATA_DIR), version)))
    print(f"{archive} holds berth:{version}")


if __name__ == "__main__":
    main()
