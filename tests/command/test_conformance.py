"""Holds `berth explain` against kube-scheduler's recorded answers."""

from compare import compare
from harness import BERTH, ROOT, FileTest, main


class ConformanceTest(FileTest):
    def test_every_recorded_pod_agrees(self):
        results = [compare(BERTH, case) for case in sorted((ROOT / "tests/conformance").iterdir())]
        agreed, total = map(sum, zip(*results))
        self.assertGreater(total, 1000)
        self.assertEqual(agreed, total)


if __name__ == "__main__":
    main(needs_cluster=False)
