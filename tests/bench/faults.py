"""The long forms of the fault tests. Prints the figures of docs/faults.md, and fails if anything is lost or doubled."""

import argparse
import os
import time

import fault_scenarios as scenarios
from measuring import in_new_lab

WAYS = list(scenarios.Saboteur.ENDINGS)
RUNS = {
    "kills": lambda lab: scenarios.kills(lab, 200),
    "network": lambda lab: scenarios.bad_network(lab, 75),
    # The last two ways each cost the agent a timeout.
    "connections": lambda lab: scenarios.broken_connections(lab, WAYS[:-2] * 50 + WAYS[-2:] * 5, "tls+tcp"),
    "reconnections": lambda lab: scenarios.reconnections(lab, 1000, 10000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=RUNS)
    only = parser.parse_args().only
    for name in [only] if only else RUNS:
        start = time.monotonic()
        figures = in_new_lab(RUNS[name])
        print(f"{name}: {time.monotonic() - start:.0f} s, at a load average of {os.getloadavg()[1]:.0f}")
        print("".join(f"  {key}: {value}\n" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
