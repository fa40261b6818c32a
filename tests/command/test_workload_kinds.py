"""The workloads of other projects become pods and gangs, and what cannot be judged fails a gate."""

from gangs import GPU, gpu_node, gpu_pod
from harness import main, node, pod
from manifests import VerdictTest, changed, deployment, namespaced, owned_by, resized, running

TEMPLATE = {"spec": gpu_pod("", "", 1)["spec"]}
QUEUED = {"kueue.x-k8s.io/queue-name": "research"}
RUNTIME = namespaced("ClusterTrainingRuntime", "trainer.kubeflow.org/v1alpha1", "torch", template={
    "spec": {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": pod("")}}}]}})


def custom(kind: str, api_version: str, **spec) -> dict:
    return namespaced(kind, api_version, "train", **spec)


def replicas(**counts) -> dict:
    return {role: {"replicas": count, "template": TEMPLATE} for role, count in counts.items()}


PYTORCH = custom("PyTorchJob", "kubeflow.org/v1", pytorchReplicaSpecs=replicas(Master=1, Worker=5))
TRAIN_JOB = custom("TrainJob", "trainer.kubeflow.org/v1alpha1", runtimeRef={"name": "torch"},
                   trainer={"numNodes": 6, "resourcesPerNode": {"limits": {GPU: 1}}})
SPARK_GPU = {"gpu": {"name": GPU, "quantity": 1}}
# Each asks for six pods of one GPU. The number is how many of them start on a node with four.
WORKLOADS = [
    (PYTORCH, 0), (TRAIN_JOB, 0),
    (custom("MPIJob", "kubeflow.org/v2beta1", mpiReplicaSpecs=replicas(Launcher=1, Worker=5)), 0),
    (custom("JobSet", "jobset.x-k8s.io/v1alpha2", replicatedJobs=[
        {"name": "workers", "replicas": 2, "template": {"spec": {"parallelism": 3, "template": TEMPLATE}}}]), 0),
    (custom("LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1", replicas=2,
            leaderWorkerTemplate={"size": 3, "workerTemplate": TEMPLATE}), 3),
    (custom("RayCluster", "ray.io/v1", headGroupSpec={"template": TEMPLATE}, workerGroupSpecs=[
        {"groupName": "tpu", "replicas": 2, "numOfHosts": 2, "template": TEMPLATE},
        {"groupName": "small", "replicas": 0, "minReplicas": 1, "template": TEMPLATE}]), 0),
    (custom("Job", "batch.volcano.sh/v1alpha1", minAvailable=5,
            tasks=[{"name": "ps", "replicas": 2, "template": TEMPLATE},
                   {"name": "worker", "replicas": 4, "template": TEMPLATE}]), 0),
    (custom("TFJob", "kubeflow.org/v1", tfReplicaSpecs=replicas(PS=2, Worker=4)), 0),
    (custom("SparkApplication", "sparkoperator.k8s.io/v1beta2", driver=SPARK_GPU,
            executor={"instances": 5, **SPARK_GPU}), 4),
    (custom("CronJob", "batch/v1", jobTemplate={"spec": {"parallelism": 6, "template": TEMPLATE}}), 4),
    (custom("Rollout", "argoproj.io/v1alpha1", replicas=6, selector={"matchLabels": {"app": "x"}},
            template=TEMPLATE | {"metadata": {"labels": {"app": "x"}}}), 4),
    (changed(custom("Job", "batch/v1", parallelism=6, suspend=True, template=TEMPLATE), "metadata.labels", QUEUED), 4)]


class WorkloadKindTest(VerdictTest):
    def test_each_kind_gives_its_pods_and_its_gangs(self):
        for workload, placed in WORKLOADS:
            with self.subTest(workload["apiVersion"], kind=workload["kind"]):
                roomy = self.simulate([gpu_node("a", 6), RUNTIME], apply=[workload])
                self.assertEqual((len(roomy["placements"]), roomy["unschedulable"], roomy["unmodelled"]), (6, [], []))
                self.assertEqual(roomy["pools"][0]["utilisation"][GPU], 1)
                tight = self.simulate([gpu_node("a", 4), workload, RUNTIME])
                self.assertEqual((len(tight["placements"]), len(tight["unschedulable"])), (placed, 6 - placed))

    def test_a_suspended_or_stored_workload_adds_no_pods(self):
        suspended = changed(PYTORCH, "spec.runPolicy.suspend", True)
        for workload, pods in [(suspended, 0), (changed(suspended, "metadata.labels", QUEUED), 6),
                               (changed(PYTORCH, "metadata.uid", "1"), 0),
                               (changed(WORKLOADS[-1][0], "metadata.uid", "1"), 0)]:
            self.assertEqual(len(self.placed([gpu_node("a"), workload])), pods)

    def test_a_queued_job_that_is_applied_again_is_judged(self):
        queued = WORKLOADS[-1][0]
        self.assertEqual(self.counts(self.simulate([gpu_node("a"), changed(queued, "metadata.uid", "1")], apply=[queued]),
                                     "train"), (6, 0))

    def test_spark_requests_its_heap_and_overhead(self):
        for spec, driver, mebibytes in [({}, {}, 1024 + 384), ({}, {"memory": "10g"}, 11264),
                                        ({"type": "Python"}, {"memory": "10G"}, 14336),
                                        ({"memoryOverheadFactor": "0.5"}, {"memory": "2048m"}, 3072),
                                        ({}, {"memory": "1g", "memoryOverhead": "512"}, 1536)]:
            spark = custom("SparkApplication", "sparkoperator.k8s.io/v1beta2", driver=driver, **spec)
            for room, pods in ((mebibytes, 1), (mebibytes - 1, 0)):
                sized = changed(node("a"), "status.allocatable.memory", f"{room}Mi")
                self.assertEqual(len(self.placed([sized, spark])), pods)

    def test_a_rollout_takes_over_its_replica_sets(self):
        rollout = deployment() | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
        _, replica_set, *pods = running(deployment(), *"aaaa")
        dump = [node("a", "4"), owned_by(rollout, replica_set), *pods]
        self.assertEqual(self.counts(self.simulate(dump, apply=[rollout]), "web", "bound", "placed"), (4, 0))
        # A canary makes way for new pods, and a blue-green rollout does not.
        for strategy, expected in (({"canary": {}}, (4, 0, 4)), ({"blueGreen": {"activeService": "web"}}, (4, 4, 0))):
            edit = changed(resized(rollout, "900m"), "spec.strategy", strategy)
            self.assertEqual(self.counts(self.simulate(dump, apply=[edit]), "web", "bound", "pending", "deleted"), expected)

    def test_what_is_applied_and_not_judged_fails_the_gates(self):
        exclusive = changed(WORKLOADS[3][0], "metadata.annotations",
                            {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"})
        apart = changed(PYTORCH, "spec.pytorchReplicaSpecs.Worker.template.spec.affinity", {"podAntiAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {"topologyKey": "rack", "labelSelector": {"matchLabels": {"training.kubeflow.org/replica-type": "w"}}}]}})
        cluster = [gpu_node("a"), gpu_node("b")]
        for objects, workload, reason in [
                ([], custom("HelmRelease", "helm.toolkit.fluxcd.io/v2", chart={}), "does not know which pods"),
                ([], custom("Gateway", "gateway.networking.k8s.io/v1"), "does not know which pods"),
                ([], apart, "the label training.kubeflow.org/replica-type"),
                ([], changed(WORKLOADS[-1][0], "spec.template.metadata.annotations",
                             {"kueue.x-k8s.io/podset-required-topology": "rack"}), "podset-required-topology"),
                ([], TRAIN_JOB, "ClusterTrainingRuntime torch is not in the input"), ([], exclusive, "exclusive-topology"),
                ([], custom("Rollout", "argoproj.io/v1alpha1", workloadRef={}), "no pod template"),
                ([owned_by(PYTORCH, pod("train-0", nodeName="a"))], PYTORCH, "has pods already")]:
            with self.subTest(reason):
                self.assertIn(reason, self.simulate([*cluster, *objects], apply=[workload])["unmodelled"][0]["reason"])
                self.assertEqual(self.conditions_met([*cluster, *objects], apply=[workload]),
                                 {"pending", "new-pending", "unmodelled"})
        harmless = [custom("Certificate", "cert-manager.io/v1"), custom("ServiceMonitor", "monitoring.coreos.com/v1"),
                    custom("ConfigMap", "v1"), custom("Role", "rbac.authorization.k8s.io/v1")]
        self.assertEqual(self.conditions_met(cluster, apply=harmless), set())

    def test_a_user_adds_kinds(self):
        table = self.write({"withoutPods": ["Topic.example.com"], "workloads": [
            {"kind": "Farm.example.com", "gang": {}, "parts": [{"template": ".spec.worker", "count": [".spec.size"]}]}]},
            "kinds")
        edits = [custom("Farm", "example.com/v1", size=3, worker=TEMPLATE), custom("Topic", "example.com/v1")]
        result = self.simulate([gpu_node("a")], "--workload-kinds", table, apply=edits)
        self.assertEqual((self.counts(result, "train"), result["unmodelled"]), ((3, 0), []))
        misspelt = self.write({"workloads": [{"kind": "Farm.example.com", "parts": [{"templat": ".spec"}]}]}, "kinds")
        self.assertRegex(self.run_on([node("a")], "--workload-kinds", misspelt).stderr, r"kinds:.*parts\[0\].*templat")

    def test_a_malformed_workload_is_refused_with_its_place(self):
        for path, value in [("Worker.replicas", "many"), ("Worker.replicas", -1), ("Worker.replicas", 10**12),
                            ("Worker.template", "text"), ("Worker.template.spec.containers", 7)]:
            run = self.run_on([node("a")], apply=[changed(PYTORCH, "spec.pytorchReplicaSpecs." + path, value)])
            self.assertEqual(run.returncode, 2, path)
            self.assertIn("apply.json:1: PyTorchJob.kubeflow.org train: ", run.stderr)
        countless = changed(WORKLOADS[4][0], "spec.replicas", 10**6)
        self.assertIn("past the limit of 32 MiB", self.run_on([node("a"), countless]).stderr)


if __name__ == "__main__":
    main(needs_cluster=False)
