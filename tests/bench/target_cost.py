"""What being watched costs a server for each request, by each selector, beside perf's own floor."""

import argparse
import contextlib
import math
import os
import re
import statistics
import time
from pathlib import Path

import subject_python
from dotnet import Dotnet, sessions
from harness import TARGETS, Nginx, children_of, descriptors_of, status_field, tracer_of, until
from measuring import in_new_lab

AIM = 0.5
HZ, HIGH_HZ = 19, 999
OTHER_CORE, CORE = sorted(os.sched_getaffinity(0))[-2:]
WINDOW_MICROSECONDS = 2000
SETTLING_WINDOWS = 5
# Of the pairs of windows, at each extreme: a stall of the machine falls on one twin alone.
TRIMMED = 0.03
# The load's core, its connections, and its windows for each twin.
BUSY, SLEEPY = (OTHER_CORE, 8, 100), (CORE, 1, 20)
# Student's t at 97.5%, by degrees of freedom.
STUDENT = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 8: 2.31, 9: 2.26, 15: 2.13, 29: 2.05}
# Left to themselves, the compiler and the thread pool of each twin wander by 10%.
STEADY_DOTNET = {"DOTNET_TieredPGO": 0, "DOTNET_TC_CallCountingDelayMs": 0,
                 "DOTNET_ThreadPool_ForceMinWorkerThreads": 1, "DOTNET_ThreadPool_ForceMaxWorkerThreads": 1,
                 "DOTNET_ThreadPool_UnfairSemaphoreSpinLimit": 0}


def family(pid):
    """The process and its descendants, without an agent that has started them."""
    own = [] if status_field(pid, "Name").startswith(("fleetstack", "signal-witness")) else [pid]
    return own + [member for child in children_of(pid) for member in family(child)]


class LoneNginx(Nginx):
    def workers(self):
        return family(self.process.pid)[1:]


def start_nginx(lab, prefix):
    server = LoneNginx(lab, prefix, workers=1)
    return server.process, server.url


def start_kestrel(lab, prefix):
    site = lab.start(*prefix, *Dotnet(10).command(lab, "Site", **STEADY_DOTNET))
    return site, site.read_line()


def start_gunicorn(lab, prefix):
    return subject_python.serve(lab, options=["--name", lab.new_path("shop")], prefix=prefix)


class Twin:
    def __init__(self, process, url):
        self.process, self.pids = process, family(process.pid)
        self.pid = self.pids[0]
        self.address = ",".join(map(str, [re.search(r":(\d+)", url)[1], *self.pids]))

    def switches(self):
        texts = [path.read_text() for pid in self.pids for path in Path(f"/proc/{pid}/task").glob("*/status")]
        return sum(int(count) for text in texts for count in re.findall(r"ctxt_switches:\s*(\d+)", text))

    def move(self, cgroup):
        for pid in self.pids:
            (cgroup / "cgroup.procs").write_text(str(pid))

    def pattern(self):
        """One that fits its command line alone."""
        return Path(f"/proc/{self.pid}/cmdline").read_text().replace("\0", " ").strip()

    def await_release(self):
        until(lambda: not any(map(tracer_of, self.pids)) and sessions(self.pid) <= 0, "its release")


class Trial:
    """Two like servers on one core. The first begins as an agent's command."""

    def __init__(self, lab, start, path):
        self.lab, self.path, self.fleet = lab, path, lab.aggregator(scheme="tls+tcp")
        pinned = ["taskset", "-c", CORE]
        self.twins = [Twin(*start(lab, prefix)) for prefix in (self.fleet.agent_command("--", *pinned), pinned)]
        self.usual = {BUSY: [], SLEEPY: []}

    def compare(self, load):
        """By what share of the second's time the first is slower."""
        core, connections, windows = load
        switches = self.twins[1].switches()
        result = self.lab.run("taskset", "-c", core, TARGETS / "alternator", self.path, connections,
                              WINDOW_MICROSECONDS, SETTLING_WINDOWS + windows, *(twin.address for twin in self.twins))
        assert result.returncode == 0, result.stderr
        rows = [list(map(int, line.split())) for line in result.stdout.splitlines()]
        pairs = list(zip(rows[::2], rows[1::2]))[SETTLING_WINDOWS:]
        pairs.sort(key=lambda pair: pair[0][2] / pair[0][1] / (pair[1][2] / pair[1][1]))
        cut = math.ceil(TRIMMED * len(pairs))
        sums = [list(map(sum, zip(*twin_rows))) for twin_rows in zip(*pairs[cut:-cut])]
        own = [cpu / requests for _, requests, cpu, _ in sums]
        # The kernel charges a switch to the task that runs next, which on a shared core is the load.
        whole = [(cpu + load_cpu * (core == CORE)) / requests for _, requests, cpu, load_cpu in sums]
        switches = (self.twins[1].switches() - switches) / sum(row[1] for row in rows[1::2])
        self.usual.get(load, []).append((min(own), switches))
        return (whole[0] - whole[1]) / min(own)

    def phase(self):
        return [self.compare(load) for load in (BUSY, SLEEPY)]

    def swap(self, way):
        """Each twin is watched in turn, so that what sets the two apart cancels."""
        phases = []
        for twin in self.twins:
            with way(self, twin):
                phases.append(self.phase())
        return [(first - second) / 2 for first, second in zip(*phases)]


@contextlib.contextmanager
def nothing(trial, twin):
    time.sleep(0.1)
    yield


@contextlib.contextmanager
def agent(trial, twin, *options):
    process = trial.lab.start(*trial.fleet.agent_command(*options))

    def is_attached():
        is_sampled = "anon_inode:[perf_event]" in descriptors_of(process.pid)
        is_traced = "off" in options or all(map(tracer_of, twin.pids))
        return is_sampled and is_traced and sessions(twin.pid) != 0
    until(is_attached, "the agent to attach")
    time.sleep(0.15 if "off" in options else 0.03)
    yield
    process.stop()
    assert re.search(r"detached: samples [1-9]", process.log()), process.log()
    twin.await_release()


def by_pid(*options):
    return lambda trial, twin: agent(trial, twin, "--pid", twin.pid, *options)


@contextlib.contextmanager
def by_match(trial, twin):
    with agent(trial, twin, "--match", twin.pattern()):
        yield
        assert [each for each in trial.twins if tracer_of(each.pid)] == [twin]


@contextlib.contextmanager
def by_cgroup(trial, twin):
    cgroup = trial.lab.cgroup()
    home = cgroup.parent / re.search(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.M)[1]
    twin.move(cgroup)
    with agent(trial, twin, "--cgroup", cgroup):
        yield
    twin.move(home)


@contextlib.contextmanager
def by_perf(trial, twin):
    """With no stack at all: the least that a sample of these threads can cost."""
    perf = trial.lab.start("perf", "record", "-e", "cpu-clock", "-F", HZ, "--no-buildid", "--no-bpf-event",
                           "-o", "/dev/null", "-p", ",".join(map(str, twin.pids)))
    until(lambda: "[perf_event]" in Path(f"/proc/{perf.pid}/maps").read_text(), "perf to attach")
    time.sleep(0.05)
    yield
    assert perf.poll() is None, perf.log()
    perf.kill()
    perf.finish()


NULL, FAST = "Nothing against nothing", f"`--pid --hz {HIGH_HZ}`"
SELECTORS = COMMAND, PID, MATCH, CGROUP = "`-- COMMAND`", "`--pid`", "`--match`", "`--cgroup`"
# Each with the rounds that it takes part in: all, or every second.
WAYS = {NULL: (nothing, 1), PID: (by_pid(), 1), MATCH: (by_match, 1), CGROUP: (by_cgroup, 1),
        "perf's floor": (by_perf, 1), "`--pid --crashes off`": (by_pid("--crashes", "off"), 2),
        FAST: (by_pid("--hz", HIGH_HZ), 2)}


def interval(values):
    """The mean, and half the width of its 95% confidence interval."""
    t = STUDENT[max(degrees for degrees in STUDENT if degrees < len(values))]
    return statistics.mean(values), t * statistics.stdev(values) / math.sqrt(len(values))


def measure_command(trial, rounds):
    """A command cannot swap, so the twins are compared before and after its agent is killed."""
    before = [trial.phase() for _ in range(rounds)]
    trial.twins[0].process.kill()
    trial.twins[0].await_release()
    after = [trial.phase() for _ in range(rounds)]
    return [(watched[0] - alone[0], math.hypot(watched[1], alone[1]))
            for watched, alone in zip(map(interval, zip(*before)), map(interval, zip(*after)))]


def measure(lab, start, path, warm_up, rounds):
    trial = Trial(lab, start, path)
    with by_pid()(trial, trial.twins[1]):  # so that both have paid what is paid once
        trial.compare((OTHER_CORE, 8, int(warm_up * 1e6 / WINDOW_MICROSECONDS / 2)))
    results = {COMMAND: measure_command(trial, rounds)}
    swaps = {name: [] for name in WAYS}
    for turn in range(rounds):
        for name, (way, every) in WAYS.items():
            if turn % every == 0:
                swaps[name].append(trial.swap(way))
    results.update((name, list(map(interval, zip(*values)))) for name, values in swaps.items())
    return [list(map(statistics.median, zip(*trial.usual[load]))) for load in (BUSY, SLEEPY)], results


def show(mean, margin, scale, digits):
    return f"{mean * scale:.{digits}f} ± {margin * scale:.{digits}f}"


def print_row(title, cells, aim=""):
    print(f"| {title} | {' | '.join(cells)} | {aim} |".replace("  ", " "))


def print_table(title, names, load, usual, results):
    print_row(f"{title}: % more CPU", names, "Aim")
    print("|---" * (len(names) + 2) + "|")
    print_row("Alone, µs a request", (f"{each[load][0] / 1000:.0f}" for each in usual))
    print_row("Context switches for a request", (f"{each[load][1]:.2f}" for each in usual))
    for way in [NULL, COMMAND, *list(WAYS)[1:]]:
        print_row(way, (show(*each[way][load], 100, 2) for each in results), AIM if way in SELECTORS else "")


def main():
    servers = {"nginx": (start_nginx, "/", 0.5), "Kestrel": (start_kestrel, "/json", 6),
               "gunicorn": (start_gunicorn, "/?rounds=20", 0.5)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="at least 3; each takes about 45 seconds")
    parser.add_argument("--only", choices=servers)
    options = parser.parse_args()
    os.sched_setaffinity(0, [OTHER_CORE])
    names = [options.only] if options.only else list(servers)
    usual, results = zip(*(in_new_lab(lambda lab: measure(lab, *servers[name], options.rounds)) for name in names))
    print_table("A busy server", names, 0, usual, results)
    scale = HZ / (HIGH_HZ - HZ)
    samples = [(scale * (each[FAST][0][0] - each[PID][0][0]), scale * math.hypot(each[FAST][0][1], each[PID][0][1]))
               for each in results]
    print_row(f"Derived: the samples alone, at {HZ} Hz", (show(*each, 100, 2) for each in samples))
    print()
    print_table("A server that sleeps after each request", names, 1, usual, results)
    print_row("Derived: µs for a switch, by `--pid`",
              (show(each[PID][1][0] - sampling, each[PID][1][1], time_taken / 1000 / switches, 1)
               for each, (sampling, _), (_, (time_taken, switches)) in zip(results, samples, usual)))


if __name__ == "__main__":
    main()
