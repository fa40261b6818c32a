"""Extenders that hang, edit pods or answer badly, against a real API server."""

import threading
from collections import Counter

from controlplane import path_of, program
from extender import Extender
from harness import ClusterTest, config, main, node, pod

LICENCE = "example.com/licence"


def licensed(name: str) -> dict:
    made = pod(name)
    made["spec"]["containers"][0]["resources"]["limits"] = {LICENCE: 1}
    return made


class ExtenderTest(ClusterTest):
    installs_crd = False

    def serve(self, answer, **settings) -> list[dict]:
        url = self.enterContext(Extender(filter=answer)).url
        return [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True, **settings}]

    def test_a_hung_extender_holds_up_only_its_own_pods(self):
        asked, release = threading.Event(), threading.Event()

        def answer(request):
            asked.set()
            release.wait()
            return {"NodeNames": ["b"]}

        extenders = self.serve(answer, httpTimeout="10m", managedResources=[{"name": LICENCE, "ignoredByScheduler": True}])
        self.addCleanup(release.set)
        self.create(node("a"), node("b"), licensed("first"), licensed("second"))
        self.start(extenders=extenders)
        self.assertTrue(asked.wait(60))
        self.create(pod("plain"))
        self.node_of("plain")
        self.assertNotIn("nodeName", self.get("first")["spec"])
        release.set()
        self.assertEqual([self.node_of("first"), self.node_of("second")], ["b", "b"])

    def test_pods_are_bound_without_an_ignorable_extender_that_never_answers(self):
        release = threading.Event()
        extenders = self.serve(lambda request: release.wait(), httpTimeout="300ms", ignorable=True)
        self.addCleanup(release.set)
        self.create(node("a"), *(pod(f"web-{i}") for i in range(4)))
        self.start(extenders=extenders)
        self.eventually(self.split, {"a": 4})

    def test_an_extender_that_labels_the_pod_is_asked_once(self):
        calls = Counter()

        def answer(request):
            name = request["Pod"]["metadata"]["name"]
            calls[name] += 1
            choice = f"gpu-{calls.total() % 2}"
            self.plane.call("PATCH", path_of(pod(name)), {"metadata": {"labels": {"example.com/node": choice}}})
            return {"NodeNames": [choice]}

        self.create(node("gpu-0"), node("gpu-1"), *(pod(f"web-{i}") for i in range(5)))
        self.start(extenders=self.serve(answer))
        self.eventually(self.split, {"gpu": 5})
        self.assertEqual(set(calls.values()), {1})
        for each in self.plane.pods():
            self.assertEqual(each["spec"]["nodeName"], each["metadata"]["labels"]["example.com/node"])

    def test_messages_are_kube_schedulers(self):
        answers = {
            "dropped": {"NodeNames": []},
            "partly-explained": {"NodeNames": [], "FailedNodes": {"a": "no licence"}},
            "unresolvable": {"NodeNames": [], "FailedAndUnresolvableNodes": {"a": "wrong model", "b": "wrong model"}},
            "not-offered": {"NodeNames": ["a", "elsewhere"]},
            "error": {"Error": "the licence server is down"},
        }
        extenders = self.serve(lambda request: answers[request["Pod"]["metadata"]["name"].split(".")[0]])
        self.create(node("a"), node("b"),
                    *(pod(f"{case}.{by}", schedulerName=by) for case in answers for by in ("berth", "kube")))
        self.start(extenders=extenders, profiles=[{"schedulerName": "berth"}])
        stock = config(clientConnection={"kubeconfig": str(self.plane.kubeconfig)}, leaderElection={"leaderElect": False},
                       extenders=extenders, profiles=[{"schedulerName": "kube", "plugins": {
                           "multiPoint": {"disabled": [{"name": "DynamicResources"}]}}}])
        self.spawn(program("kube-scheduler"), f"--config={self.write(stock, 'stock.json')}", "--secure-port=0")
        for case in answers:
            with self.subTest(case):
                self.assertEqual(self.why_pending(f"{case}.berth"), self.why_pending(f"{case}.kube"))


if __name__ == "__main__":
    main()
