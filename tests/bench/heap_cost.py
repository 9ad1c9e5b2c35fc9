"""The pause, the time and the memory of the `heap` commands, beside taking a dump for a debugger."""

import argparse
import json
import os
import subprocess
import time

from dotnet import Dotnet
from dotnet_heaps import Heap, hoard
from harness import BIN
from measuring import MEGABYTE, in_new_lab, spread


def timed(*command):
    """Its output, its seconds, and the peak resident size of the largest process that it waited for."""
    start = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    return output, time.monotonic() - start, usage.ru_maxrss * 1024


def measure(lab, dotnet, objects, rounds):
    """One linked list. The object whose root is sought is its far end."""
    process = hoard(lab, dotnet, "tail", f"nodes {objects}", "collect")
    heap = Heap(lab, process.pid)
    assert heap.counts()["Shop.Node"][0] == objects
    for question in ["stat"], ["root", heap.address("Shop.Tail")], ["why"]:
        runs = [timed(BIN / "fleetstack", "heap", question[0], process.pid, *question[1:], "--max-pause", "60s", "--json")
                for _ in range(rounds)]
        pauses = [json.loads(output)["pause_seconds"] for output, _, _ in runs]
        print(f"| {objects // 10 ** 6} million | `{question[0]}` | {spread(pauses, 1e3, 0)} "
              f"| {spread([run[1] for run in runs], 1e3, 0)} | {max(run[2] for run in runs) / MEGABYTE:,.0f} |", flush=True)
    dumps, core = [], lab.dir / "core"
    for _ in range(rounds):
        dumps.append(timed(dotnet.newest("shared/Microsoft.NETCore.App") / "createdump", "--withheap", "-f", core, process.pid)[1])
        size = core.stat().st_size
        core.unlink()
    print(f"| {objects // 10 ** 6} million | `createdump --withheap` | {spread(dumps, 1e3, 0)} | "
          f"| a file of {size / MEGABYTE:,.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="each takes about half a minute")
    rounds = parser.parse_args().rounds
    print("| Objects | Command | Pause, ms | Whole command, ms | Memory, MB |\n|---|---|---|---|---|")
    for objects in 5_000_000, 50_000_000:
        in_new_lab(lambda lab: measure(lab, Dotnet(10), objects, rounds))


if __name__ == "__main__":
    main()
