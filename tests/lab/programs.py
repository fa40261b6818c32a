"""Says which programs the cluster tests lack. Exits with 77 (skipped) if any, or with 1 under CI=true."""

import os
import shutil
import sys

NEEDED = ["etcd", "openssl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm"]


def require() -> None:
    path = os.environ.get("KUBE_BIN", "") + os.pathsep + os.environ["PATH"]
    missing = [name for name in NEEDED if not shutil.which(name, path=path)]
    if not missing:
        return
    print(f"\n*** THE CLUSTER TESTS WERE SKIPPED: {', '.join(missing)} not found. ***\n"
          "Put Kubernetes v1.34's programs in $KUBE_BIN or on PATH, or install micromamba or conda\n"
          "and run `make test` again, which then fetches them from conda-forge.\n", file=sys.stderr)
    sys.exit(1 if os.environ.get("CI") == "true" else 77)


if __name__ == "__main__":
    require()
