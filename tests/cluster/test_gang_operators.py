"""Gangs beside real operators. Each class is skipped unless it is given its program and the folder of its source:

$LWS_CONTROLLER and $LWS_SOURCE are LeaderWorkerSet's, and $COSCHEDULING_CONTROLLER and $COSCHEDULING_SOURCE are those of
scheduler-plugins.
"""

import base64
import os
import time
import unittest
from pathlib import Path

from controlplane import free_port, path_of, wait_for
from gangs import COSCHEDULING, VOLCANO, definition, gpu_pod, group, members, rack
from harness import ClusterTest, certificate, main

LWS = "leaderworkerset.x-k8s.io/v1"
HERE = "namespaces/default"


class OperatorTest(ClusterTest):
    installs_crd = False

    @classmethod
    def define_kinds_of(cls, source: str) -> None:
        cls.kubectl("create", "-f", Path(os.environ[source]) / "config/crd/bases")
        for each in cls.find("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")["items"]:
            spec = each["spec"]
            path = f"/apis/{spec['group']}/{spec['versions'][0]['name']}"
            wait_for(lambda: cls.find(path) and cls.find(f"{path}/{spec['names']['plural']}"), "CRD")

    def set_phase(self, made: dict, phase: str) -> None:
        status = {"phase": phase, "startTime": "2026-01-01T00:00:00Z"}
        self.plane.call("PATCH", path_of(made) + "/status", {"status": status})


@unittest.skipUnless("LWS_CONTROLLER" in os.environ, "needs LeaderWorkerSet's controller")
class LeaderWorkerSetTest(OperatorTest):
    controllers = ["statefulset", "garbagecollector"]

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.plane.create(definition(VOLCANO, status_subresource=False))
        cls.define_kinds_of("LWS_SOURCE")
        folder, port = cls.plane.dir, free_port()
        certificate(folder, "tls")
        (folder / "lws.yaml").write_text(f"""
            apiVersion: config.lws.x-k8s.io/v1alpha1
            kind: Configuration
            webhook: {{host: 127.0.0.1, port: {port}, certDir: {folder}}}
            metrics: {{bindAddress: "0"}}
            health: {{healthProbeBindAddress: "0"}}
            leaderElection: {{leaderElect: false}}
            internalCertManagement: {{enable: false}}
            gangSchedulingManagement: {{schedulerProvider: volcano}}""")
        cls.plane.spawn("lws", [os.environ["LWS_CONTROLLER"], "--config=lws.yaml", f"--kubeconfig={cls.plane.kubeconfig}"])
        wait_for(lambda: "Starting workers" in (folder / "lws.log").read_text(), "start of the controller")

        def hook(api_group: str, kind: str) -> dict:
            client = {"url": f"https://localhost:{port}/mutate-{api_group.replace('.', '-')}-v1-{kind}",
                      "caBundle": base64.b64encode((folder / "tls.crt").read_bytes()).decode()}
            rule = {"apiGroups": [api_group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [kind + "s"]}
            return {"name": f"{kind}.example.com", "clientConfig": client, "rules": [rule], "sideEffects": "None",
                    "admissionReviewVersions": ["v1"]}

        cls.plane.call("POST", "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
                       {"metadata": {"name": "lws"}, "webhooks": [hook("", "pod"), hook(LWS[:-3], "leaderworkerset")]})

        def is_defaulted() -> bool:
            made = cls.plane.call("POST", f"/apis/{LWS}/{HERE}/leaderworkersets?dryRun=All", cls.serving("probe", 1, 2))
            return "networkConfig" in made["spec"]

        wait_for(is_defaulted, "webhook")

    @staticmethod
    def serving(name: str, replicas: int, size: int, annotations: dict | None = None, **spec) -> dict:
        """Each test needs a name of its own, since the controllers may still be clearing up after the one before."""
        template = {"metadata": {"labels": {"app": "llm"}}, "spec": gpu_pod("", "llm")["spec"]}
        # The controller adds up minResources from the template's requests, which no defaulting has filled from its limits.
        resources = template["spec"]["containers"][0]["resources"]
        resources["requests"] = resources.get("requests", {}) | resources["limits"]
        return {"apiVersion": LWS, "kind": "LeaderWorkerSet", "metadata": {"name": name, "annotations": annotations or {}},
                "spec": {"replicas": replicas, "leaderWorkerTemplate": {"size": size, "workerTemplate": template}, **spec}}

    def setUp(self) -> None:
        super().setUp()
        self.run_kubelets()
        self.start()

    def empty_cluster(self) -> None:
        for path in (f"/apis/{LWS}/{HERE}/leaderworkersets", f"/apis/apps/v1/{HERE}/statefulsets"):
            wait_for(lambda: not self.find(path, "DELETE")["items"], "end of the workloads")
        super().empty_cluster()
        self.find(f"/apis/{VOLCANO}/{HERE}/podgroups", "DELETE")

    def racks(self) -> list[str]:
        """For each replica, the rack of each of its pods, with a dot for a pending one."""
        replicas = {}
        for each in self.plane.pods():
            index = each["metadata"]["labels"]["leaderworkerset.sigs.k8s.io/group-index"]
            replicas[index] = replicas.get(index, "") + each["spec"].get("nodeName", ".")[0]
        return sorted(replicas.values())

    def phases(self) -> list[str]:
        groups = self.find(f"/apis/{VOLCANO}/{HERE}/podgroups")["items"]
        return sorted(each.get("status", {}).get("phase", "") for each in groups)

    def test_replicas_start_whole_and_one_that_loses_a_worker_starts_again(self):
        self.create(*rack("a", 5), self.serving("llm", 2, 3))
        self.eventually(self.racks, ["...", "aaa"])
        self.eventually(self.phases, ["Inqueue", "Running"])
        self.create(*rack("a", 6)[5:])
        self.eventually(self.racks, ["aaa", "aaa"])
        before = self.get("llm-0")["metadata"]["uid"]
        # The controller acts only on a worker that it sees terminating.
        worker = path_of(gpu_pod("llm-0-1", "llm"))
        self.plane.call("PATCH", worker, {"metadata": {"finalizers": ["example.com/slow"]}})
        self.plane.call("DELETE", worker)
        wait_for(lambda: "deletionTimestamp" in self.get("llm-0")["metadata"], "end of the leader")
        self.plane.call("PATCH", worker, {"metadata": {"finalizers": None}})
        wait_for(lambda: (self.get("llm-0") or {}).get("metadata", {}).get("uid", before) != before, "new leader", 90)
        self.eventually(self.racks, ["aaa", "aaa"])
        self.eventually(self.phases, ["Running", "Running"])

    def test_a_leader_that_goes_first_starts_only_if_its_workers_will_fit(self):
        self.create(*rack("a", 5), self.serving("ready", 2, 3, startupPolicy="LeaderReady"))
        self.eventually(self.racks, [".", "aaa"])
        self.create(*rack("a", 6)[5:])
        self.eventually(self.racks, ["aaa", "aaa"])

    def test_each_replica_gets_an_exclusive_rack_if_its_leader_goes_first(self):
        exclusive = {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}
        self.create(*rack("b", 3), *rack("c", 4), self.serving("apart", 2, 3, exclusive, startupPolicy="LeaderReady"))
        self.eventually(self.racks, ["bbb", "ccc"])


@unittest.skipUnless("COSCHEDULING_CONTROLLER" in os.environ, "needs the controller of scheduler-plugins")
class CoschedulingTest(OperatorTest):
    def test_the_controller_and_berth_agree_on_the_status_and_do_not_fight(self):
        def status() -> tuple:
            stored = self.find(path_of(made)).get("status", {})
            return stored.get("phase"), stored.get("running", 0), stored.get("succeeded", 0)

        def assert_settles_at(expected: tuple) -> None:
            self.eventually(status, expected)
            time.sleep(2)
            version = self.find(path_of(made))["metadata"]["resourceVersion"]
            time.sleep(2)
            self.assertEqual((status(), self.find(path_of(made))["metadata"]["resourceVersion"]), (expected, version))

        self.define_kinds_of("COSCHEDULING_SOURCE")
        made, pods = group("job", 3, COSCHEDULING), members("job", 3, restartPolicy="Never")
        self.create(*rack("a", 2), made, *pods)
        self.spawn(os.environ["COSCHEDULING_CONTROLLER"], f"--kubeconfig={self.plane.kubeconfig}", "--metricsAddr=0",
                   "--probeAddr=0").says("Starting workers")
        self.start()
        self.why_pending("job-0", "2 of 3 fit")
        assert_settles_at(("Scheduling", 0, 0))
        self.create(*rack("b", 1))
        for each in pods:
            self.node_of(each["metadata"]["name"])
            self.set_phase(each, "Running")
        assert_settles_at(("Running", 3, 0))
        self.set_phase(pods[0], "Succeeded")
        assert_settles_at(("Running", 2, 1))
        for each in pods[1:]:
            self.set_phase(each, "Succeeded")
        assert_settles_at(("Finished", 0, 3))


if __name__ == "__main__":
    main()
