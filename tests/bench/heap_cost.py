"""The pause, the time and the memory of the `heap` commands, beside taking a dump for a debugger."""

import argparse
import json
import os
import subprocess
import time

from dotnet import Dotnet
from dotnet_heaps import Heap, hoard
from harness import BIN, TARGETS
from measuring import MEGABYTE, in_new_lab, spread


def timed(*command):
    """Its output, its seconds, and the peak resident size of the largest process that it waited for."""
    start = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    return output, time.monotonic() - start, usage.ru_maxrss * 1024


def measure(label, pid, far_end, rounds):
    for question, *rest in ["stat"], ["root", far_end], ["why"]:
        outputs, times, sizes = zip(*(timed(BIN / "fleetstack", "heap", question, pid, *rest, "--max-pause", "60s",
                                            "--json") for _ in range(rounds)))
        pauses = [json.loads(output)["pause_seconds"] for output in outputs]
        print(f"| {label} | `{question}` | {spread(pauses, 1e3, 0)} | {spread(times, 1e3, 0)} "
              f"| {max(sizes) / MEGABYTE:,.0f} |", flush=True)


def measure_dump(label, name, command, core, rounds):
    """The process stands still for nearly all of it."""
    times = []
    for _ in range(rounds):
        times.append(timed(*command)[1])
        size = core.stat().st_size
        core.unlink()
    print(f"| {label} | `{name}` | | {spread(times, 1e3, 0)} | a file of {size / MEGABYTE:,.0f} |", flush=True)


def measure_dotnet(lab, objects, rounds):
    dotnet, label, core = Dotnet(10), f".NET, {objects // 10 ** 6} million", lab.dir / "core"
    process = hoard(lab, dotnet, "tail", f"nodes {objects}", "collect")
    heap = Heap(lab, process.pid)
    assert heap.counts()["Shop.Node"][0] == objects
    measure(label, process.pid, heap.address("Shop.Tail"), rounds)
    createdump = dotnet.newest("shared/Microsoft.NETCore.App") / "createdump"
    measure_dump(label, "createdump --withheap", [createdump, "--withheap", "-f", core, process.pid], core, rounds)


def measure_native(lab, objects, rounds):
    label, core = f"malloc, {objects // 10 ** 6} million", lab.dir / "core"
    process = lab.start(TARGETS / "chain", objects)
    measure(label, process.pid, process.read_line(), rounds)
    gcore = ["gdb", "-nx", "-batch", "-readnever", "-p", process.pid, "-ex", f"gcore {core}"]
    measure_dump(label, "gcore", gcore, core, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each takes about a minute")
    rounds = parser.parse_args().rounds
    print("| Objects | Command | Pause, ms | Whole command, ms | Memory, MB |\n|---|---|---|---|---|")
    for kind in measure_dotnet, measure_native:
        for objects in 5_000_000, 50_000_000:
            in_new_lab(lambda lab: kind(lab, objects, rounds))


if __name__ == "__main__":
    main()
