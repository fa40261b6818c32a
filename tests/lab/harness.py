"""What the command-line and cluster tests share."""

import http.client
import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
import unittest
from collections import Counter
from pathlib import Path

import programs
import workloads
from controlplane import ApiError, ControlPlane, free_port, path_of, program, wait_for
from workloads import HOST, ZONE

ROOT = Path(__file__).resolve().parents[2]
BERTH = os.environ.get("BERTH", str(ROOT / "build/berth"))
DEFECT = "check failed|Sanitizer|runtime error"
POLICY_API = "scheduling.sigs.x-k8s.io/v1alpha1"
COST = "controller.kubernetes.io/pod-deletion-cost"
QUICK_LEASE = ["--leader-elect=true", "--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3500ms",
               "--leader-elect-retry-period=300ms"]
# For a leader that must keep its Lease while another process starts on a busy machine.
PATIENT_LEASE = [*QUICK_LEASE, "--leader-elect-lease-duration=15s", "--leader-elect-renew-deadline=12s"]


def node(name: str, cpu: str = "64", zone: str = "a", **labels) -> dict:
    room = {"cpu": cpu, "memory": "256Gi", "pods": "500"}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {HOST: name, ZONE: zone, **labels}},
            "status": {"capacity": room, "allocatable": room}}


def pod(name: str, millicores: int = 100, app: str = "web", **spec) -> dict:
    return workloads.pod(name, app, millicores, 10, **{"terminationGracePeriodSeconds": 0, **spec})


def controller(kind: str, template: dict, **spec) -> dict:
    labels = template["metadata"]["labels"]
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": labels["app"], "namespace": "default"},
            "spec": {"selector": {"matchLabels": labels},
                     "template": {"metadata": {"labels": labels}, "spec": template["spec"]}, **spec}}


def unit(name: str, priority: int, **fields) -> dict:
    return {"name": name, "priority": priority, "nodeSelector": {"matchLabels": {"pool": name}}, **fields}


def policy(*units: dict, name: str = "web", **spec) -> dict:
    return {"apiVersion": POLICY_API, "kind": "ResourcePolicy", "metadata": {"name": name, "namespace": "default"},
            "spec": {"podSelector": {"matchLabels": {"app": "web"}}, "units": list(units), **spec}}


def cluster_policy(*units: dict, namespaces: dict, name: str = "fleet", **spec) -> dict:
    """Selects every pod of the namespaces that have these labels."""
    made = policy(*units, **{"namespaceSelector": {"matchLabels": namespaces}, "podSelector": {}, **spec})
    return made | {"kind": "ClusterResourcePolicy", "metadata": {"name": name}}


def config(**settings) -> dict:
    return {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", **settings}


def berth(*arguments, **options) -> subprocess.CompletedProcess:
    return subprocess.run([BERTH, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def certificate(folder: Path, name: str, subject: str = "/CN=peer", signer: str | None = None, signer_key=None) -> None:
    """Writes NAME.crt and NAME.key; self-signed without a signer."""
    signing = ["-CA", f"{signer}.crt", "-CAkey", signer_key or f"{signer}.key"] if signer else []
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
                    "-subj", subject, "-addext", "subjectAltName=DNS:localhost", "-keyout", f"{name}.key",
                    "-out", f"{name}.crt", *signing], cwd=folder, check=True, capture_output=True)


def fetch(port: int, path: str, token: str | None = None, cert: tuple | None = None) -> tuple[int, str]:
    context = ssl._create_unverified_context()
    if cert:
        context.load_cert_chain(*cert)
    connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=30)
    connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
    reply = connection.getresponse()
    return reply.status, reply.read().decode()


class FileTest(unittest.TestCase):
    """Runs Berth on files, with no server."""

    def setUp(self) -> None:
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, content, name: str = "input.yaml") -> Path:
        data = content if isinstance(content, (str, bytes)) else json.dumps(content)
        (self.dir / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return self.dir / name

    def result(self, command: str, content, *flags, **settings) -> dict:
        configured = ["--config", self.write(config(**settings), "config.json")] if settings else []
        run = berth(command, "-f", content if isinstance(content, Path) else self.write(content), "-o", "json",
                    *configured, *flags)
        self.assertEqual(run.returncode, 0, run.stderr)
        self.log = run.stderr
        return {key: value for key, value in json.loads(run.stdout).items() if key != "stats"}

    def placed(self, content, *flags, **settings) -> dict[str, str]:
        placements = self.result("simulate", content, *flags, **settings)["placements"]
        return {each["pod"].removeprefix("default/"): each["node"] for each in placements}

    def start_shard(self, *flags, port: int | None = None) -> tuple[subprocess.Popen, str]:
        address = f"127.0.0.1:{port or free_port()}"
        process = subprocess.Popen([BERTH, "shard", "--listen", address, *map(str, flags)], stderr=subprocess.PIPE)
        self.addCleanup(lambda: self.assertNotRegex(process.communicate()[1].decode(errors="replace"), DEFECT))
        self.addCleanup(process.kill)
        self.assertIn(b"serving", process.stderr.readline())
        return process, address


class Process:
    def __init__(self, plane: ControlPlane, name: str, argv: list) -> None:
        self.log_file = plane.dir / f"{name}.log"
        self.popen = plane.spawn(name, argv)
        self.signal = self.popen.send_signal

    def log(self) -> str:
        return self.log_file.read_text()

    def says(self, text: str, seconds: float = 60) -> None:
        wait_for(lambda: text in self.log(), f"{text!r} in {self.log_file.name}", seconds, 0.01)

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()


class ClusterTest(FileTest):
    """The tests of a class share a control plane, which is emptied between them."""

    controllers: list[str] = []
    installs_crd = True
    plane: ControlPlane

    @classmethod
    def setUpClass(cls) -> None:
        cls.plane = cls.enterClassContext(ControlPlane())
        if cls.installs_crd:
            cls.install_crd()
        if cls.controllers:
            cls.plane.start_controllers(*cls.controllers)

    @classmethod
    def install_crd(cls) -> None:
        cls.kubectl("apply", "-f", ROOT / "deploy/chart/crds")
        for kind in ("resourcepolicies", "clusterresourcepolicies"):
            wait_for(lambda: cls.find(f"/apis/{POLICY_API}") and cls.find(f"/apis/{POLICY_API}/{kind}"), "CRD")

    @classmethod
    def kubectl(cls, *arguments, tool: str = "kubectl") -> str:
        run = subprocess.run([program(tool), f"--kubeconfig={cls.plane.kubeconfig}", *map(str, arguments)],
                             capture_output=True, text=True, env=os.environ | {"HOME": str(cls.plane.dir)})
        assert run.returncode == 0, run.stderr
        return run.stdout

    @classmethod
    def find(cls, path: str, method: str = "GET"):
        try:
            return cls.plane.call(method, path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def setUp(self) -> None:
        super().setUp()
        self.processes: list[Process] = []

    def tearDown(self) -> None:
        for process in self.processes:
            process.kill()
        logs = [process.log() for process in self.processes]
        if not self._outcome.success or any(test is self for test, _ in self._outcome.result.errors):
            for process in self.processes[-4:]:
                print(f"--- {process.log_file.name}\n{process.log()[-2500:]}", file=sys.stderr)
        self.doCleanups()
        self.empty_cluster()
        for log in logs:
            self.assertNotRegex(log, DEFECT)

    def empty_cluster(self) -> None:
        here = "namespaces/default"
        for path in [f"/apis/apps/v1/{here}/deployments", f"/apis/apps/v1/{here}/daemonsets",
                     f"/apis/apps/v1/{here}/replicasets", f"/apis/{POLICY_API}/{here}/resourcepolicies",
                     f"/apis/apps/v1/{here}/statefulsets", f"/apis/{POLICY_API}/clusterresourcepolicies",
                     f"/api/v1/{here}/pods", "/api/v1/nodes",
                     *(f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler{suffix}"
                       for suffix in ("", "-berth-marker"))]:
            self.find(path + "?gracePeriodSeconds=0", "DELETE")
        # A controller that has yet to see its object go may make another of these.
        made = [f"/apis/apps/v1/{here}/replicasets", f"/api/v1/{here}/pods?gracePeriodSeconds=0"]
        wait_for(lambda: not [each for path in made for each in self.find(path, "DELETE")["items"]], "empty cluster")

    def spawn(self, *argv) -> Process:
        self.processes.append(Process(self.plane, f"{self._testMethodName}-{len(self.processes)}", list(argv)))
        return self.processes[-1]

    def start(self, *flags, data: str = "data", kubeconfig=None, qps: int = 2000, **settings) -> Process:
        """Starts Berth without leader election, endpoints or the periodic sweep, unless the flags say otherwise."""
        client = {"kubeconfig": str(kubeconfig or self.plane.kubeconfig), "qps": qps, "burst": qps}
        file = self.write(config(clientConnection=client, **settings), f"config-{len(self.processes)}.json")
        return self.spawn(BERTH, "run", f"--config={file}", f"--data-dir={self.dir / data}", "--secure-port=0",
                          "--leader-elect=false", "--pod-max-in-unschedulable-pods-duration=0", *flags)

    def create(self, *objects: dict) -> None:
        self.plane.create_all(objects)

    def get(self, name: str) -> dict | None:
        return self.find(f"/api/v1/namespaces/default/pods/{name}")

    def node_of(self, name: str, seconds: float = 30) -> str:
        return wait_for(lambda: self.get(name)["spec"].get("nodeName"), f"node for {name}", seconds, 0.02)

    def why_pending(self, name: str, containing: str = "") -> str:
        def message():
            conditions = self.get(name)["status"].get("conditions", [])
            return next((c["message"] for c in conditions if c["status"] == "False" and containing in c["message"]), None)

        return wait_for(message, f"{containing!r} in the condition of {name}", 30)

    def split(self, pods: list[dict] | None = None) -> dict[str, int]:
        """Pods by their node's name up to its last dash."""
        names = (each["spec"].get("nodeName", "pending") for each in pods or self.plane.pods())
        return dict(Counter(name.rsplit("-", 1)[0] for name in names))

    def eventually(self, read, expected, seconds: float = 60) -> None:
        try:
            wait_for(lambda: read() == expected, "match", seconds, 0.1)
        except TimeoutError:
            self.assertEqual(read(), expected)

    def assert_ledger_is_clean(self, data: str = "data") -> None:
        run = berth("ledger", "verify", "--data-dir", self.dir / data, "--kubeconfig", self.plane.kubeconfig)
        self.assertEqual((run.returncode, run.stdout), (0, "The ledger agrees with the cluster.\n"), run.stderr)

    def run_kubelets(self) -> None:
        """Marks bound pods ready, as rollouts need."""
        def work():
            ready = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
            while not stop.wait(0.05):
                for each in self.plane.pods("fieldSelector=status.phase%3DPending,spec.nodeName!%3D"):
                    try:
                        self.plane.call("PATCH", path_of(each) + "/status", ready)
                    except ApiError:
                        pass

        stop = threading.Event()
        thread = threading.Thread(target=work)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(stop.set)


def main(needs_cluster: bool = True) -> None:
    if needs_cluster:
        programs.require()
    unittest.main(verbosity=2, warnings="ignore")
