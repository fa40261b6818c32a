"""Gangs against a real API server. BERTH_SEEDS sets the number of points at which a leader is killed, up to 50."""

import os
import random
import shutil
import threading
from collections import Counter

from controlplane import path_of, wait_for
from gangs import COSCHEDULING, VOLCANO, definition, gpu_pod, group, members, rack
from harness import ClusterTest, berth, main
from proxy import Proxy


def groups_path(api: str) -> str:
    return f"/apis/{api}/namespaces/default/podgroups"


class GangTest(ClusterTest):
    installs_crd = False

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.define(COSCHEDULING)
        cls.plane.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "eager"},
                          "value": 1000, "preemptionPolicy": "Never"})

    @classmethod
    def define(cls, api: str, **options) -> None:
        cls.plane.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition(api, **options))
        wait_for(lambda: cls.find(groups_path(api)), "the CRD")

    def empty_cluster(self) -> None:
        for api in (COSCHEDULING, VOLCANO):
            self.find(groups_path(api), "DELETE")
        super().empty_cluster()

    def racks_of(self, gang: str) -> dict:
        pods = self.plane.pods(f"labelSelector=app%3D{gang}")
        return dict(Counter(each["spec"].get("nodeName", "pending").split("-")[0] for each in pods))

    def phase_of(self, made: dict) -> str | None:
        return self.find(path_of(made)).get("status", {}).get("phase")

    def end(self, app: str) -> None:
        self.find(f"/api/v1/namespaces/default/pods?labelSelector=app%3D{app}&gracePeriodSeconds=0", "DELETE")

    def test_of_two_interleaved_gangs_the_older_takes_the_large_rack_and_the_other_follows(self):
        older, younger = (group(name, 16, within="rack") for name in ("older", "younger"))
        self.create(*rack("large", 18), *rack("small", 15), older, younger)
        self.start()
        for pair in zip(members("older", 16), members("younger", 16)):
            for each in pair:
                self.plane.create(each)
        self.eventually(lambda: self.racks_of("older"), {"large": 16})
        for i in range(16):
            self.why_pending(f"younger-{i}", "15 of 16 fit; the best rack (small) lacks 8 GPUs")
        self.assertEqual(self.racks_of("younger"), {"pending": 16})
        self.eventually(lambda: [self.phase_of(older), self.phase_of(younger)], ["Scheduling", "Pending"])
        self.end("older")
        self.eventually(lambda: self.racks_of("younger"), {"large": 16})

    def test_a_volcano_group_is_admitted_before_its_pods_exist_also_if_its_crd_comes_late(self):
        self.create(*rack("a", 2), gpu_pod("plain", "plain", 0, schedulerName="volcano"))
        self.start(profiles=[{"schedulerName": "volcano"}])
        self.node_of("plain")
        self.define(VOLCANO, status_subresource=False)
        made = group("job", 2, VOLCANO)
        self.create(made)
        self.eventually(lambda: self.phase_of(made), "Inqueue", 120)
        self.create(*members("job", 2, VOLCANO, schedulerName="volcano"))
        self.eventually(lambda: self.phase_of(made), "Running")

    def test_the_final_phase_counts_members_that_finish_under_two_leaders(self):
        def set_phase(name: str, phase: str) -> None:
            self.node_of(name)
            self.plane.call("PATCH", f"/api/v1/namespaces/default/pods/{name}/status",
                            {"status": {"phase": phase, "startTime": "2026-01-01T00:00:00Z"}})

        made = group("job", 2)
        self.create(*rack("a", 2), made, *members("job", 2))
        leader = self.start()
        for name in ("job-0", "job-1"):
            set_phase(name, "Running")
        set_phase("job-0", "Succeeded")
        self.eventually(lambda: self.find(path_of(made))["status"].get("succeeded"), 1)
        leader.kill()
        self.start()
        self.create(gpu_pod("plain", "plain", 0))
        self.node_of("plain")
        set_phase("job-1", "Succeeded")
        self.eventually(lambda: self.phase_of(made), "Finished")

    def test_pods_that_name_no_scheduler_are_a_gang_only_for_the_default_scheduler(self):
        """As Kubeflow Trainer v2 makes them."""
        made = group("job", 2)
        self.create(*rack("a", 3), made, *members("job", 2), gpu_pod("plain", "plain", schedulerName="berth"))
        beside = self.start(profiles=[{"schedulerName": "berth"}])
        self.node_of("plain")
        self.assertEqual((self.racks_of("job"), self.phase_of(made)), ({"pending": 2}, None))
        beside.kill()
        self.start()
        self.eventually(lambda: self.racks_of("job"), {"a": 2})

    def test_a_forced_scheduler_name_and_a_minimum_that_is_edited_later(self):
        """As KubeRay has them."""
        name, made = "scheduler-plugins-scheduler", group("job", 3)
        self.create(*rack("a", 2), made, *members("job", 3, schedulerName=name))
        self.start(profiles=[{"schedulerName": "default-scheduler"}, {"schedulerName": name}])
        self.why_pending("job-0", "2 of 3 fit")
        self.plane.call("PATCH", path_of(made), {"spec": {"minMember": 2}})
        self.eventually(lambda: self.racks_of("job"), {"a": 2, "pending": 1})

    def test_a_gang_whose_member_cannot_be_bound_is_released(self):
        proxy = Proxy(self.plane)
        refusal = (403, {}, b'{"kind":"Status","message":"a webhook said no"}')
        proxy.rule = lambda method, path: refusal if "/job-2/binding" in path else None
        self.create(*rack("a", 3), group("job", 3, scheduleTimeoutSeconds=3), *members("job", 3))
        self.start(kubeconfig=proxy.kubeconfig)
        self.eventually(lambda: self.racks_of("job"), {"pending": 1})

        def events() -> dict:
            items = self.find("/apis/events.k8s.io/v1/namespaces/default/events")["items"]
            return {each["reason"]: each["note"] for each in items if each["regarding"]["kind"] == "PodGroup"}

        self.assertIn("a webhook said no", wait_for(lambda: events().get("GangReleased"), "the event"))

    def test_held_room_outlives_its_leader_and_is_lent_to_a_pod_with_a_deadline(self):
        blocker = gpu_pod("blocker", "blocker", 1, nodeName="a-0", restartPolicy="Never", activeDeadlineSeconds=3000)
        self.create(*rack("a", 2), blocker, group("train", 2), *members("train", 2))
        hasty = [{"pluginConfig": [{"name": "Gangs", "args": {"holdRoomAfter": "0s"}}]}]
        leader = self.start(profiles=hasty)
        wait_for(lambda: "berth.scheduling/held-room" in self.get("train-0")["metadata"].get("annotations", {}), "record")
        leader.kill()
        self.create(gpu_pod("long", "long", 1), gpu_pod("brief", "brief", 1, activeDeadlineSeconds=60))
        explained = berth("explain", "default/long", "--kubeconfig", self.plane.kubeconfig)
        self.assertIn("held for PodGroup default/train", explained.stdout, explained.stderr)
        self.start()
        self.node_of("brief")
        self.why_pending("long", "held for PodGroup default/train")
        self.end("train")
        self.node_of("long")

    def test_a_pod_whose_gang_api_is_not_installed_is_an_ordinary_pod(self):
        """It runs before the test that installs Volcano's CRD."""
        self.create(*rack("a", 1), *members("job", 1, VOLCANO))
        self.start()
        self.node_of("job-0")

    def kill_while_binding(self, proxy: Proxy, landed: int) -> None:
        lock, sent, reached = threading.Lock(), [], threading.Event()

        def rule(method: str, path: str):
            if not path.endswith("/binding"):
                return None
            with lock:
                sent.append(path)
                if len(sent) <= landed:
                    return None
            reached.set()
            return 503, {}, b""

        proxy.rule = rule
        leader = self.start(kubeconfig=proxy.kubeconfig)
        self.assertTrue(reached.wait(60))
        leader.kill()
        self.eventually(lambda: self.racks_of("job").get("a", 0), landed)

    def test_a_successor_finishes_a_gang_before_anything_takes_its_room(self):
        size, proxy = 25, Proxy(self.plane)
        self.create(*rack("a", size), group("job", size))
        points = [(landed, keeps_ledger) for landed in range(size) for keeps_ledger in (False, True)]
        for landed, keeps_ledger in random.Random(0).sample(points, int(os.environ.get("BERTH_SEEDS", "4"))):
            with self.subTest(landed=landed, keeps_ledger=keeps_ledger):
                self.create(*members("job", size))
                self.kill_while_binding(proxy, landed)
                if not keeps_ledger:
                    shutil.rmtree(self.dir / "data")
                self.create(*(gpu_pod(f"rival-{i}", "rival", priorityClassName="eager") for i in range(2)))
                successor = self.start()
                wait_for(lambda: any("pending" not in self.racks_of(app) for app in ("job", "rival")), "a winner")
                successor.kill()
                self.assertIn(self.racks_of("job"), [{"a": size}] + [{"pending": size}] * (landed == 0))
            self.end("job")
            self.end("rival")


if __name__ == "__main__":
    main()
