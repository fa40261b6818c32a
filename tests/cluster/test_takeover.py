"""What a new leader fences, and that one pod or disk in trouble holds up only what depends on it."""

import os
import signal
import subprocess
import unittest
from unittest import mock

from controlplane import ApiError, free_port, path_of, wait_for
from harness import QUICK_LEASE, ClusterTest, main, node, pod, policy, unit
from proxy import Proxy

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
FENCE = "berth.scheduling/fence"
# The one fault that a real disk cannot be asked for.
HANGING_SYNC = """
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
static int sync_late(long call, int file) {
  while (access(getenv("HANG_WHILE"), F_OK) == 0) usleep(20000);
  return syscall(call, file);
}
int fsync(int file) { return sync_late(SYS_fsync, file); }
int fdatasync(int file) { return sync_late(SYS_fdatasync, file); }
"""


class TakeoverTest(ClusterTest):
    @classmethod
    def setUpClass(cls) -> None:
        """Has the API server refuse the Binding and the status of each pod whose name starts with "frozen"."""
        super().setUpClass()
        admission = "/apis/admissionregistration.k8s.io/v1/validatingadmission"
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"],
                "resources": ["pods/binding", "pods/status"]}
        cls.plane.call("POST", admission + "policies", {"metadata": {"name": "frozen"}, "spec": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "!request.name.startsWith('frozen')"}]}})
        cls.plane.call("POST", admission + "policybindings", {
            "metadata": {"name": "frozen"}, "spec": {"policyName": "frozen", "validationActions": ["Deny"]}})
        probe = cls.plane.create(pod("frozen-probe"))

        def is_refused() -> bool:
            try:
                return not cls.plane.call("PATCH", path_of(probe) + "/status?dryRun=All", {"status": {"message": "x"}})
            except ApiError as error:
                return error.status == 422

        wait_for(is_refused, "admission policy")
        cls.plane.remove(probe)

    def replica(self, data: str, *flags, **options):
        return self.start(*QUICK_LEASE, f"--peer-listen=127.0.0.1:{free_port()}", *flags, data=data, **options)

    def stop(self, process) -> None:
        process.popen.terminate()
        self.assertEqual(process.popen.wait(60), 0)

    def fenced(self) -> set[str]:
        return {each["metadata"]["name"] for each in self.plane.pods()
                if FENCE in each["metadata"].get("annotations", {}) or FENCE in str(each["status"])}

    def test_a_refused_binding_frees_its_room(self):
        self.create(node("only-1", "4"))
        self.start().says("scheduling, after")
        self.create(pod("frozen", 4000))
        self.processes[0].says("frozen/binding")
        self.create(pod("ordinary", 4000))
        self.node_of("ordinary", 60)

    def test_a_first_start_fences_nothing_and_a_start_after_the_lease_was_deleted_does(self):
        self.create(node("only-1", "4"), pod("frozen", 99000), pod("too-large", 99000), pod("large", 3000))
        first = self.replica("one")
        self.node_of("large")
        self.assertEqual(self.fenced(), set())
        first.kill()
        self.plane.call("DELETE", f"{LEASES}/kube-scheduler")
        self.replica("two").says("fencing every pending pod")
        self.eventually(self.fenced, {"too-large"})

    def test_without_a_ledger_pods_that_cannot_be_fenced_keep_only_their_own_room(self):
        full = pod("full", 99000)
        full["metadata"]["annotations"] = {"a": "x" * (256 * 1024 - 1)}
        self.create(node("only-1", "4", pool="od"), policy(unit("od", 1)), pod("bound", nodeName="only-1"), full,
                    pod("frozen", 3000), pod("gated", schedulingGates=[{"name": "example.com/queue"}]),
                    pod("foreign", schedulerName="other"))
        self.plane.call("POST", LEASES, {"metadata": {"name": "kube-scheduler-berth-marker"}})
        first = self.replica("one")
        first.says("cannot fence pod default/frozen")
        self.create(pod("small", 500), pod("large", 3000))
        self.node_of("small")
        self.why_pending("large", "pod default/frozen, which cannot be fenced")
        self.assertEqual(self.fenced(), {"full"})
        self.assertNotIn("ledger corrected", first.log())
        self.stop(first)
        self.replica("one", "--ignore-unfenceable-pods")
        self.node_of("large", 60)

    def test_the_lease_spares_a_new_disk_the_fences_unless_it_is_a_restored_copy(self):
        self.create(node("only-1", "4"))
        first = self.replica("one")
        first.says("scheduling, after")
        self.create(pod("small"), pod("too-large", 99000))
        self.node_of("small")
        self.stop(first)
        second = self.replica("two")
        second.says("the Lease says that no grant is open")
        second.says("scheduling, after")
        self.stop(second)
        self.assertEqual(self.fenced(), set())
        lease = self.find(f"{LEASES}/kube-scheduler")
        self.plane.call("DELETE", f"{LEASES}/kube-scheduler")
        copy = {key: lease["metadata"][key] for key in ("name", "annotations")}
        self.plane.call("POST", LEASES, lease | {"metadata": copy})
        self.replica("two").says("fencing every pending pod")
        self.eventually(self.fenced, {"too-large"})

    def test_a_successor_with_other_profiles_keeps_the_cap(self):
        proxy = Proxy(self.plane)
        held, release = proxy.hold_bindings()
        self.addCleanup(release.set)
        self.create(node("od-1", pool="od"), policy(unit("od", 1, maxCount=4)))
        leader = self.replica("leader", kubeconfig=proxy.kubeconfig, profiles=[{"schedulerName": "packing"}])
        self.create(*(pod(f"early-{i}", schedulerName="packing") for i in range(4)))
        wait_for(lambda: len(set(held)) == 4, "held Bindings")
        leader.signal(signal.SIGSTOP)
        self.create(*(pod(f"late-{i}") for i in range(4)))
        self.replica("successor")
        self.eventually(self.split, {"od": 4, "pending": 4})
        release.set()
        self.eventually(lambda: proxy.statuses("POST", "/binding")[:4], [409] * 4)
        self.assertEqual(self.split(), {"od": 4, "pending": 4})

    @unittest.skipIf(os.environ.get("BERTH_SANITIZE"), "a sanitizer must be the first library")
    def test_pods_are_bound_while_the_disk_hangs(self):
        library, switch = self.dir / "hang.so", self.dir / "hung"
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, self.write(HANGING_SYNC, "hang.c")], check=True)
        self.create(node("od-1", pool="od"), policy(unit("od", 1)), pod("before"))
        with mock.patch.dict(os.environ, LD_PRELOAD=str(library), HANG_WHILE=str(switch)):
            leader = self.replica("data")
        self.node_of("before", 60)
        switch.touch()
        for name in ("first", "second"):
            self.create(pod(name))
            self.node_of(name)
        leader.says("disk does not answer")
        switch.unlink()
        leader.says("disk answers again")
        self.stop(leader)
        self.assert_ledger_is_clean()


if __name__ == "__main__":
    main()
