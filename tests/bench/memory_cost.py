"""The memory of the agent and of its helpers, on a small host and on a crowded one."""

import argparse
import mmap
import os
import re
import shutil
import time
from pathlib import Path

import subject_jvm
from dotnet import Dotnet
from giant import giant
from harness import TARGETS, Nginx, children_of, in_cgroup, status_field, tracer_of, until
from measuring import MEGABYTE, in_new_lab, peak_memory, spread

HZ, HIGH_HZ, FLUSH_MS = 19, 999, 10_000
REFERENCE_CORES = 8
STATED_BY_OPENTELEMETRY = 250
PRESENT_IN_FILE, FRAME_MASK = 1 << 63 | 1 << 61, (1 << 55) - 1  # of /proc/PID/pagemap
BUSY_PROGRAMS = [
    "gzip </dev/urandom", "xz </dev/urandom", "zstd -9 </dev/urandom", "sha256sum /dev/zero", "base64 /dev/urandom",
    "od /dev/urandom", "grep -a 'no.*such[0-9]line' /dev/urandom", "sed s/a/b/g /dev/urandom",
    "tr a-z A-Z </dev/urandom", "seq -f %g inf", "wc /dev/urandom", "dd if=/dev/urandom conv=swab",
    "perl -e '$h{$i++ % 999} = sprintf(\"%x\", $i) while 1'", "bash -c 'while ((++i)); do x=${i//1/2}; done'",
    "awk 'BEGIN { for (;;) x = sin(x + 1) }'", f"{TARGETS}/shop", f"{TARGETS}/shop"]
# Each wakes once a second, as most of a host's processes do.
DOZING_PROGRAMS = {"bash": "-c 'while read -t 1 <&3; (($? > 128)); do for ((i = 0; i < 50; i++)); do :; done; done'",
                   "perl": "-e 'while (sleep 1) { $h{$_} = sprintf(\"%x\", $_) for 1 .. 500 }'"}
DOZING_COPIES = 50


def members(cgroup):
    return list(map(int, (cgroup / "cgroup.procs").read_text().split()))


def start_native(lab, cgroup):
    Nginx(lab, in_cgroup(cgroup)).load()
    for program in BUSY_PROGRAMS:
        lab.start(*in_cgroup(cgroup), "sh", "-c", f"exec nice -n 5 {program} >/dev/null")


def start_crowd(lab, cgroup):
    start_native(lab, cgroup)
    jvm, jvm_url = subject_jvm.serve(lab)
    (cgroup / "cgroup.procs").write_text(str(jvm.pid))
    site = lab.start(*in_cgroup(cgroup), *Dotnet(10).command(lab, "Site"))
    for url in jvm_url, f"{site.read_line()}/json":
        lab.start("wrk", "-t1", "-c4", "-d900", url)
    lab.start(*in_cgroup(cgroup), giant())
    # A copy is another program to the agent, with tables and caches of its own.
    copies = [f"{shutil.copy(shutil.which(name), lab.new_path(name))} {script} &\n"
              for name, script in DOZING_PROGRAMS.items() for _ in range(DOZING_COPIES)]
    until(lambda: len(members(cgroup)) == 23, "the busy processes")
    script = lab.new_path("dozers")
    script.write_text("exec 3<&0\n" + "".join(copies[number % len(copies)] for number in range(476)) + "wait\n")
    lab.start(*in_cgroup(cgroup), "sh", script)


def sample_rings(pid):
    sizes = re.findall(r"\[perf_event\]\nSize: +(\d+) kB", Path(f"/proc/{pid}/smaps").read_text())
    return 1024 * sum(map(int, sizes))


def pages_of_files(pid):
    """The frames that its mappings of files have in memory."""
    frames = set()
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as table:
        for bounds in re.findall(r"^(\w+)-(\w+) .* /", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE):
            first, end = (int(bound, 16) // mmap.PAGESIZE for bound in bounds)
            entries = memoryview(os.pread(table.fileno(), 8 * (end - first), 8 * first)).cast("Q")
            frames |= {entry & FRAME_MASK for entry in entries if entry & PRESENT_IN_FILE == PRESENT_IN_FILE}
    assert 0 not in frames, "needs CAP_SYS_ADMIN"
    return frames


def counted_twice(pids):
    frames = list(map(pages_of_files, pids))
    return mmap.PAGESIZE * (sum(map(len, frames)) - len(set().union(*frames)))


def measure(lab, start, count, hz, seconds):
    """The peaks of the agent and of the helpers that are there from the start to the end."""
    cgroup = lab.cgroup()
    start(lab, cgroup)
    until(lambda: len(members(cgroup)) == count, f"{count} processes")
    fleet = lab.aggregator(scheme="tls+tcp")
    agent = lab.start(*fleet.agent_command("--cgroup", cgroup, "--hz", hz, "--flush", f"{FLUSH_MS * HZ // hz}ms"))
    until(lambda: all(map(tracer_of, members(cgroup))), "all to be traced")
    time.sleep(seconds)
    helpers = [pid for pid in children_of(agent.pid) if status_field(pid, "Name") != "fleetstack-inli"]
    rings = sample_rings(agent.pid)
    result = {"agent": peak_memory(agent.pid) - rings, "helpers": sum(map(peak_memory, helpers)), "rings": rings,
              "shared": counted_twice([agent.pid, *helpers])}
    assert len(members(cgroup)) == count and "caches_shed" not in agent.log(), agent.log()
    agent.stop()
    return {**result, "samples": fleet.coverage()["samples"]}


def report(name, aim, runs, rings):
    def worst(part):
        return f"{max(run[part] for run in runs) / MEGABYTE:.1f}"
    totals = [run["agent"] + run["helpers"] - run["shared"] + rings for run in runs]
    reference = max(totals) + rings * (REFERENCE_CORES / os.cpu_count() - 1)
    print(f"| {name} | {min(run['samples'] for run in runs):,} | {worst('agent')} | {worst('helpers')} "
          f"| {worst('shared')} | {rings / MEGABYTE:.1f} | {spread(totals, 1 / MEGABYTE, 1)} "
          f"| {reference / MEGABYTE:.1f} | {aim} | {STATED_BY_OPENTELEMETRY} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="each takes about 80 seconds")
    parser.add_argument("--seconds", type=int, default=15, help="of one measurement")
    options = parser.parse_args()
    print(f"| Memory, MB | Samples | Agent | Helpers | In both | Rings | In all | With {REFERENCE_CORES} cores' rings "
          "| Aim | OpenTelemetry states |\n|---|---|---|---|---|---|---|---|---|---|")
    for name, start, count, aim in ("native", start_native, 20, 20), ("mixed", start_crowd, 500, 100):
        usual, hurried = ([in_new_lab(lambda lab: measure(lab, start, count, hz, options.seconds))
                           for _ in range(options.rounds)] for hz in (HZ, HIGH_HZ))
        report(f"{count} {name} processes", aim, usual, usual[0]["rings"])
        # Caches fill with samples, not with time. The larger rings of the higher rate would only hide that.
        report(f"The same, {HIGH_HZ // HZ} times as fast", aim, hurried, usual[0]["rings"])


if __name__ == "__main__":
    main()
