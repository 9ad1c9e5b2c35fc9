"""What an inspection costs its target, beside gdb and eu-stack."""

import argparse
import json
import os
import re
import signal
import statistics
import time

from harness import BIN, TARGETS, Nginx, tracer_of, until
from measuring import cpu_time, in_new_lab, spread

CLI = BIN / "fleetstack"
GDB = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "thread apply all bt", "-p"]
SNAPSHOTS = 200
WINDOW = 3
# With frame pointers, sleeping threads must be stopped too.
LABELS = {"crowd": "", "crowd-framed": ", with frame pointers"}


def observe(lab, target, *command):
    """The command's output, its duration, and each stop as the target's running thread saw it."""
    target.send_line()
    assert target.read_line() == "measuring"
    start = time.perf_counter()
    result = lab.run(*command, env={"DEBUGINFOD_URLS": ""})
    duration = time.perf_counter() - start
    assert result.returncode == 0, result.stderr
    time.sleep(0.02)
    target.send_line()
    stops = [int(word) / 1e9 for word in target.read_line().split()]
    assert stops, f"{command} never stopped the thread"
    return result.stdout, duration, stops


def start_crowd(lab, program, count):
    target = lab.start(TARGETS / program, count)
    assert target.read_line() == "ready"
    return target


def print_pauses(name, stops, reported):
    stops.sort()
    print(f"| {name} | {statistics.median(stops) * 1e6:.0f} | {stops[len(stops) * 95 // 100] * 1e6:,.0f} "
          f"| {stops[-1] * 1e6:,.0f} | {sum(stop < 100e-6 for stop in stops) / len(stops):.1%} | {reported} |",
          flush=True)


def measure_sample(lab, program, count):
    target = start_crowd(lab, program, count)
    text, _, stops = observe(lab, target, CLI, "sample", target.pid, "-s", SNAPSHOTS, "-i", 20, "--json")
    report = json.loads(text)
    assert len(report["threads"]) == count and all(stack["complete"] for stack in report["stacks"])
    print_pauses(f"{count}{LABELS[program]}", stops, f"{report['median_pause_seconds'] * 1e6:.0f}")


def measure_bare_stop(lab):
    target = start_crowd(lab, "crowd", 2)
    watcher, = set(os.listdir(f"/proc/{target.pid}/task")) - {str(target.pid)}
    _, _, stops = observe(lab, target, TARGETS / "interrupter", watcher, SNAPSHOTS)
    print_pauses("A stop that copies nothing", stops, "")


def measure_threads(lab, program, count, rounds):
    target = start_crowd(lab, program, count)
    tools = {"ours": [CLI, "threads"], "gdb": GDB, "eu-stack": ["eu-stack", "-n", 0, "-p"]}
    pauses, durations = {name: [] for name in tools}, {name: [] for name in tools}
    for _ in range(rounds):
        for name, command in tools.items():
            text, duration, stops = observe(lab, target, *command, target.pid)
            assert "watch_clock" in text and "idle_thread" in text
            pauses[name].append(sum(stops))
            durations[name].append(duration)
    ratio = statistics.median(pauses["gdb"]) / statistics.median(pauses["ours"])
    print(f"| {count}{LABELS[program]} | {spread(pauses['ours'], 1e3, 3)} | {spread(pauses['gdb'], 1e3, 0)} "
          f"| {ratio:,.0f} | {spread(durations['ours'], 1e3, 0)} | {spread(durations['eu-stack'], 1e3, 0)} "
          f"| {spread(durations['gdb'], 1e3, 0)} |", flush=True)


def cpu_per_request(lab, server, words):
    """With one inspection on each worker. Their start is left out."""
    workers = server.workers()
    inspections = [lab.start(CLI, *words, worker) for worker in workers if words]
    if "catch" in words:
        until(lambda: all(map(tracer_of, workers)), "catch to be armed")
    time.sleep(0.3)
    start = sum(map(cpu_time, workers))
    text = lab.run("wrk", "-t1", "-c8", f"-d{WINDOW}", "-H", "Accept-Encoding: gzip", server.url).stdout
    used = sum(map(cpu_time, workers)) - start
    for inspection in inspections:
        assert inspection.poll() is None, inspection.log()
        inspection.send_signal(signal.SIGINT)
        inspection.stdout.read()
        inspection.finish()
    return used / int(re.search(r"(\d+) requests in", text)[1])


def measure_nginx(lab, rounds):
    server = Nginx(lab)
    cases = [("Nothing", []), ("Nothing, again", []), ("`sample -i 250`", ["sample", "-s", 100000, "-i", 250]),
             ("`catch --on SIGSEGV`", ["catch", "--on", "SIGSEGV"])]
    costs = {name: [] for name, _ in cases}
    cpu_per_request(lab, server, [])
    for turn in range(rounds):
        # Each takes each place in turn, so that a drift of the machine favours none.
        for name, words in cases[turn % len(cases):] + cases[:turn % len(cases)]:
            costs[name].append(cpu_per_request(lab, server, words))
    for name, values in costs.items():
        changes = [value / base - 1 for value, base in zip(values, costs["Nothing"])]
        print(f"| {name} | {spread(values, 1e6, 1)} | {spread(changes, 100, 2) if any(changes) else ''} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8, help="each takes about 20 seconds")
    rounds = parser.parse_args().rounds
    crowds = [(program, count) for program in LABELS for count in (50, 500)]
    print("| `sample`, threads | Pause, µs: median | 95th percentile | Longest | Under 100 µs "
          "| Median by the report |\n|---|---|---|---|---|---|")
    for crowd in crowds:
        in_new_lab(lambda lab: measure_sample(lab, *crowd))
    in_new_lab(measure_bare_stop)
    print("\n| `threads`, threads | Pause, ms | gdb's, ms | gdb / ours | Command, ms | eu-stack, ms | gdb, ms |\n"
          "|---|---|---|---|---|---|---|")
    for crowd in crowds:
        in_new_lab(lambda lab: measure_threads(lab, *crowd, rounds))
    print("\n| nginx under wrk, with | CPU for a request, µs | More than with nothing, % |\n|---|---|---|")
    in_new_lab(lambda lab: measure_nginx(lab, rounds))


if __name__ == "__main__":
    main()
