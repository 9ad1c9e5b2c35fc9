"""How long a dying process is held, beside gdb and eu-stack; the time to its alert; and what storms and throws cost."""

import argparse
import os
import statistics
import subprocess
import time

from guest import Guest, GuestFleet
from harness import TARGETS, Nginx, depth, tracer_of, until
from measuring import MEGABYTE, in_new_lab, peak_memory, spread

STOPWATCH = TARGETS / "stopwatch"
DEATHS = {"50 threads": ("threads", 50), "Overflow of 100,000 frames": ("overflow", 100000)}
PEERS = {"gdb": ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "thread apply all bt", "-p"],
         "eu-stack": ["eu-stack", "-n", "0", "-p"]}
ALERTS = 200
THROWS = 200000


def held_by_tracer(lab, death):
    """How long the process is held, and how long it takes from its start until the alert arrives."""
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url)
    shell = lab.start("sh", "-c", 'read -r line; "$@"; read -r line', "-", STOPWATCH, *death)
    lab.start(*fleet.agent_command("--pid", shell.pid))
    until(lambda: tracer_of(shell.pid), "the tracer")
    shell.send_line()
    held, ended = int(shell.read_line()) / 1e9, time.monotonic()
    until(lambda: webhook.calls, "the alert")
    threads = fleet.only_crash()["latest"]["threads"]
    assert all(thread["complete"] for thread in threads)
    assert max(len(threads), depth(threads[0]["frames"])) >= death[1]
    return held, held + webhook.calls[0]["arrived"] - ended


def held_by_peer(lab, death, command):
    """The process waits in its handler while the tool runs, as when a crash handler starts one."""
    pid = lab.start(STOPWATCH, *death, "wait").read_line()
    start = time.monotonic()
    output = subprocess.run([*command, pid], capture_output=True, env={**os.environ, "DEBUGINFOD_URLS": ""}).stdout
    elapsed = time.monotonic() - start
    assert output.count(b"\n#") >= death[1]
    return elapsed


def compare(rounds):
    print("| Held, ms | No tool | Tracer | gdb | eu-stack | gdb / tracer | Tracer, until the alert |")
    print("|---" * 7 + "|")
    for name, death in DEATHS.items():
        def one_round(lab):
            alone = int(lab.run(STOPWATCH, *death).stdout) / 1e9
            return alone, *held_by_tracer(lab, death), *(held_by_peer(lab, death, peer) for peer in PEERS.values())
        alone, held, alerted, gdb, eu_stack = zip(*(in_new_lab(one_round) for _ in range(rounds)))
        print(f"| {name} | {spread(alone, 1e3, 1)} | {spread(held, 1e3, 1)} | {spread(gdb, 1e3, 0)} "
              f"| {spread(eu_stack, 1e3, 0)} | {spread([theirs / ours for ours, theirs in zip(held, gdb)], 1, 0)} "
              f"| {spread(alerted, 1e3, 0)} |", flush=True)


def compare_in_guest(lab, rounds):
    """The core handler is a setting of the whole host, so it is measured in a guest, with the tracer beside it."""
    guest = Guest(lab,  programs=["stopwatch"])
    guest.reset()
    fleet = GuestFleet(guest)

    def held(prefix, death):
        return [int(guest.sh(f"sleep 0.5; {prefix} stopwatch {death[0]} {death[1]}")) / 1e9 for _ in range(rounds)]
    tracer = fleet.agent_words("--", state="/work/state")
    columns = [[held(prefix, death) for death in DEATHS.values()] for prefix in ["", tracer]]
    guest.sh("fleetstack-agent core-handler install")
    fleet.agent("--all")
    columns.append([held("", death) for death in DEATHS.values()])
    fleet.await_crashes(2 * len(DEATHS) * rounds)
    print("\n| Held in an emulated guest, ms | No tool | Tracer | Core handler |\n|---|---|---|---|")
    for name, *cells in zip(DEATHS, *columns):
        print(f"| {name} | " + " | ".join(spread(cell, 1e3, 1) for cell in cells) + " |", flush=True)


def crash_to_webhook(lab):
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url, scheme="tls+tcp")
    server = Nginx(lab)
    lab.start(*fleet.agent_command("--pid", server.process.pid))
    server.await_traced()
    server.load()
    time.sleep(0.3)
    start = time.monotonic()
    server.get("crash")
    until(lambda: webhook.calls, "the alert")
    return webhook.calls[0]["arrived"] - start


def memory_after(lab, crashes):
    fleet = lab.aggregator()
    shell = lab.start("sh", "-c", 'read -r line; "$0" children $1; read -r line', TARGETS / "crasher", crashes)
    agent = lab.start(*fleet.agent_command("--pid", shell.pid))
    tracer = until(lambda: tracer_of(shell.pid), "the tracer")
    shell.send_line()
    fleet.await_crashes(crashes)
    return peak_memory(agent.pid) + peak_memory(tracer)


def throw_time(lab, options):
    """For each throw, through 42 frames; and the share of them that was counted at its site."""
    fleet = lab.aggregator()
    target = lab.start(TARGETS / "thrower", "storm", THROWS, env={"WAIT": "1"})
    agent = lab.start(*fleet.agent_command("--pid", target.pid, *options))
    assert target.read_line() == "ready"
    time.sleep(1)
    start = time.monotonic()
    target.send_line()
    assert target.read_line() == "done"
    elapsed = time.monotonic() - start
    agent.stop()
    return elapsed / THROWS, sum(row["count"] for row in fleet.query("exceptions")["exceptions"]) / THROWS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    compare(rounds)
    in_new_lab(lambda lab: compare_in_guest(lab, rounds))

    delays = [in_new_lab(crash_to_webhook) for _ in range(ALERTS)]
    print("\n| What | Measured |\n|---|---|")
    print(f"| From the fatal request to the webhook, ms | {spread(delays, 1e3, 0)} |")
    print(f"| Its 99th percentile, ms | {statistics.quantiles(delays, n=100)[98] * 1e3:.0f} |")
    for crashes in [1, 1000]:
        peak = in_new_lab(lambda lab: memory_after(lab, crashes))
        print(f"| Agent and tracer after {crashes:,} of one crash, MB | {peak / MEGABYTE:.1f} |")
    for options in [[], ["--exceptions"]]:
        times, shares = zip(*(in_new_lab(lambda lab: throw_time(lab, options)) for _ in range(rounds)))
        print(f"| A throw {'with' if options else 'without'} `--exceptions`, µs | {spread(times, 1e6, 1)} |")
    print(f"| Throws counted at their site, worst round | {min(shares):.2%} |")


if __name__ == "__main__":
    main()
