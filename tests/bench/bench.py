"""Measures Berth beside kube-scheduler and prints the figures of docs/performance.md.

Usage: bench.py [PART...]
The parts are engine, hard, hard-kube, scale, planning, live, elected, takeover, failover, volumes, volumes-live, gangs,
gangs-live, queues, queues-live, fragmentation, mixes, score, moves, devices, shares, devices-growth, bill, fleet, large,
previous and churn; all but the last two by default.
"""

import sys

import bill
import device_speed
import engine
import gang_costs
import growth
import hard
import live
import packing
import planning
import previous
import programs
import queue_costs
import volumes

PARTS = {"engine": engine.against_kube_scheduler, "hard": hard.in_scans, "hard-kube": hard.against_kube_scheduler,
         "scale": engine.at_scale, "planning": planning.fail_each, "live": live.against_kube_scheduler,
         "elected": live.under_leader_election, "takeover": live.takeover, "failover": live.failover,
         "volumes": volumes.engine, "volumes-live": volumes.live, "churn": live.churn,
         "gangs": gang_costs.gang_costs, "gangs-live": gang_costs.against_coscheduling,
         "queues": queue_costs.queue_costs, "queues-live": queue_costs.against_capacity_scheduling,
         "fragmentation": packing.on_the_trace, "mixes": packing.on_other_mixes,
         "score": packing.cost_of_the_score, "moves": packing.planning,
         "devices": device_speed.against_kube_scheduler, "shares": device_speed.shares_and_partitions,
         "devices-growth": device_speed.growth, "bill": bill.whole, "fleet": growth.tenfold, "large": bill.large,
         "previous": previous.against_last_release}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(PARTS):
        raise SystemExit(__doc__)
    programs.require()
    print("| What | Measured | Target | Met |\n|---|---|---|---|")
    for part in sys.argv[1:] or [name for name in PARTS if name not in ("previous", "churn")]:
        for what, measured, target, met in PARTS[part]():
            print(f"| {what} | {measured} | {target} | {'' if met is None else 'yes' if met else 'NO'} |", flush=True)
