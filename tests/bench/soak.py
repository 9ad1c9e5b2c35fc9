"""Whether memory and descriptors stay flat beside 50 short-lived processes a second. See docs/faults.md."""

import argparse
import os
import sys
import time

from measuring import in_new_lab
from soaking import Churn

PARTS = 6
COLUMNS = ["anonymous memory, kB", "resident memory, kB", "descriptors", "mappings"]


def soak(lab, minutes):
    # At their default size, the caches of stacks would take hours to fill.
    fleet = lab.aggregator("--webhook", lab.webhook().url, "--cached-stacks", 4096, scheme="tls+tcp")
    churn = Churn(lab, fleet, 50, "--flush", "1s")
    for second in range(0, minutes * 60, 2):
        time.sleep(max(0, churn.start + second - time.monotonic()))
        churn.take_reading()
        if second % 60 == 0:
            for query in ["top", "crashes", "hosts"]:
                fleet.query(query, *(["--since", "1m"] if query == "top" else []))
            print(second // 60, {name: rows[-1] for name, rows in churn.readings.items() if rows}, file=sys.stderr)
    churn.stop()
    return churn.finish()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    minutes = parser.parse_args().minutes
    result = in_new_lab(lambda lab: soak(lab, minutes))
    print(f"{result.processes:,} processes of {result.builds:,} builds in {result.seconds:,.0f} s: "
          f"{result.processes / result.seconds:.1f} a second, at a load average of {os.getloadavg()[2]:.0f}.")
    print(f"Deaths: {result.deaths:,} caused, {result.stored_deaths:,} stored. "
          f"Samples: {result.samples:,} taken, {result.stored_samples:,} stored. Dropped: {result.dropped}.\n")
    print("| Median in minutes |", " | ".join(f"{minutes * part / PARTS:g} to {minutes * (part + 1) / PARTS:g}"
                                              for part in range(PARTS)), "|\n|---|" + "--:|" * PARTS)
    grown = []
    for program in result.readings:
        for column, name in enumerate(COLUMNS):
            medians = result.medians(program, column, PARTS)
            print(f"| {program}: {name} |", " | ".join(f"{median:,.0f}" for median in medians), "|")
            # Caches fill in the first half.
            if medians[-1] > 1.05 * max(medians[:PARTS // 2 + 1]) + 8:
                grown.append(f"{program}: {name}")
    assert (result.stored_deaths + result.dropped["crashes"], result.stored_samples + result.dropped["samples"]) == (
        result.deaths, result.samples)
    assert not grown, f"still growing: {grown}"


if __name__ == "__main__":
    main()
