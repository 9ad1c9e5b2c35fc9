"""Each runtime's stacks beside perf's, Python's cost beside py-spy's, and an agent that watches all six."""

import argparse
import importlib
import re
import time

import subject_php
import subject_python
from agent_cost import WINDOW, cpu_of_command, measure_agent
from harness import RUNTIMES, children_of, flatten, names, tracer_of, until
from measuring import MEGABYTE, cpu_time, in_new_lab, peak_memory, spread
from runtime_checks import never_existed, profile, share, whole_share

HZ = 997
SAMPLES = 10000
SPY = RUNTIMES / "py-spy/bin/py-spy"
SPY_HZ = 100
# Each server's module, and the query that makes its own two functions most of its work.
SUBJECTS = {
    "CPython 3.11": ("python", "?rounds=60000"),
    "Go": ("go", "?rounds=2000000"),
    "JVM 17": ("jvm", "?rounds=3000000"),
    "PHP 8.2": ("php", "?rounds=600000"),
    "node 20": ("node", "?rounds=4000000"),
    "Rust": ("rust", ""),
}
OWN = re.compile(r"price|render", re.I)
ROOTS = re.compile(r"_start|_*clone3?|start_thread|runtime\.(goexit|mstart|rt0_go)(\.abi0)?")


def start_loaded(lab, subject):
    module, query = SUBJECTS[subject]
    # The root of perf's stacks can be told only by its name.
    settings = {"stripped": False} if module == "go" else {}
    server, url = importlib.import_module(f"subject_{module}").serve(lab, **settings)
    lab.start("wrk", "-t1", "-c2", "-d900", url + query)
    return server


def grades(stacks):
    """Percentages: of stacks that are whole, of frames that are named, of stacks that have the server's function."""
    frames = [(stack["samples"], name) for stack in stacks for name in stack["names"]]
    return (whole_share(stacks), 100 * sum(count for count, name in frames if name) / sum(c for c, _ in frames),
            share(stacks, lambda stack: any(map(OWN.search, stack["names"]))))


def our_stacks(lab, pid):
    def name(frame):
        return "" if re.search(r"\+0x|^\[", frame["function"]) else frame["function"]
    return [{**stack, "names": [name(frame) for frame in flatten(stack["frames"]) if frame["runtime"] != "kernel"]}
            for stack in profile(lab.aggregator(), pid, SAMPLES)]


def perf_stacks(lab, pid, method):
    data = lab.new_path("perf.data")
    cpu_of_command("perf", "record", "-e", "cpu-clock", "-F", HZ, "--call-graph", method, "--no-buildid", "-o", data,
                   "-p", ",".join(map(str, [pid, *children_of(pid)])), "--", "sleep", 5)
    stacks = []
    for sample in lab.run("perf", "script", "--no-inline", "-F", "ip,sym", "-i", data).stdout.split("\n\n"):
        frames = [line.split(None, 1) for line in sample.splitlines() if line.strip()]
        own = ["" if name == "[unknown]" else name for address, name in frames if int(address, 16) < 1 << 63]
        if own:
            stacks.append({"samples": 1, "names": own, "complete": bool(ROOTS.fullmatch(own[-1]))})
    data.unlink()
    return stacks


def compare_stacks():
    print("| Whole stacks; named frames; stacks with the server's function, % | fleetstack | perf, DWARF "
          "| perf, frame pointers |\n|---|---|---|---|")
    for subject in SUBJECTS:
        def measure(lab):
            pid = start_loaded(lab, subject).pid
            return our_stacks(lab, pid), perf_stacks(lab, pid, "dwarf,32768"), perf_stacks(lab, pid, "fp")
        cells = ["; ".join(f"{grade:.1f}" for grade in grades(stacks)) for stacks in in_new_lab(measure)]
        print(f"| {subject} | {' | '.join(cells)} |", flush=True)


def spy(lab, pid, seconds, *options, rate=SPY_HZ):
    """Returns its CPU time and its stacks."""
    out = lab.new_path("folded")
    cpu = cpu_of_command(SPY, "record", "-f", "raw", "-o", out, "-d", seconds, "-r", rate, "-p", pid, *options)
    lines = (line.rpartition(" ") for line in out.read_text().splitlines())
    return cpu, [{"samples": int(count), "frames": [{"function": frame.split(" (")[0]} for frame in
                                                    stack.split(";")[::-1]]} for stack, _, count in lines]


def compare_mixing():
    def row(name, stacks):
        inside = [stack for stack in stacks if any(n.startswith(("left_", "right_")) for n in names(stack["frames"]))]
        print(f"| {name} | {sum(stack['samples'] for stack in inside):,} | {share(inside, never_existed):.2f} |",
              flush=True)
    print("\n| Two chains that alternate every 50 µs | Samples in them | Stacks that never existed, % |\n|---|---|---|")
    for version in subject_python.VERSIONS:
        row(f"CPython {version}", in_new_lab(lambda lab: profile(
            lab.aggregator(), subject_python.start(lab, "seesaw.py", version).pid, SAMPLES)))
    row("PHP 8.2", in_new_lab(lambda lab: profile(lab.aggregator(), subject_php.start(lab, "seesaw.php").pid, SAMPLES)))
    for name, options in [("py-spy, which stops the process", []), ("`py-spy --nonblocking`", ["--nonblocking"])]:
        row(f"CPython 3.11 by {name}", in_new_lab(lambda lab: spy(
            lab, subject_python.start(lab, "seesaw.py").pid, 10, *options, rate=HZ)[1]))


def compare_cost(rounds):
    def one_round(lab):
        server = start_loaded(lab, "CPython 3.11")
        ours = measure_agent(lab, server.pid, SPY_HZ)["cost"]
        (worker,) = children_of(server.pid)
        (short_cpu, short), (long_cpu, long) = (spy(lab, worker, seconds, "--native") for seconds in (1, 1 + WINDOW))
        return ours, (long_cpu - short_cpu) / sum(sign * stack["samples"] for sign, stacks in [(1, long), (-1, short)]
                                                  for stack in stacks)
    ours, theirs = zip(*(in_new_lab(one_round) for _ in range(rounds)))
    print(f"\n| gunicorn under wrk, at {SPY_HZ} Hz | µs a sample |\n|---|---|")
    print(f"| The agent | {spread(ours, 1e6, 0)} |\n| `py-spy --native` | {spread(theirs, 1e6, 0)} |", flush=True)


def watch_all(lab, hz):
    servers, fleet = [start_loaded(lab, subject) for subject in SUBJECTS], lab.aggregator()
    agent = lab.start(*fleet.agent_command("--hz", hz, *(word for s in servers for word in ("--pid", s.pid))))
    processes = [agent.pid, until(lambda: tracer_of(servers[0].pid), "the tracer")]
    time.sleep(WINDOW)
    start = sum(map(cpu_time, processes))
    time.sleep(3 * WINDOW)
    runtimes = {frame["runtime"] for stack in fleet.stacks() for frame in flatten(stack["frames"])}
    assert len(runtimes - {"native", "kernel"}) >= 5, runtimes
    return sum(map(peak_memory, processes)), (sum(map(cpu_time, processes)) - start) / (3 * WINDOW)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of the cost of a sample; each takes 35 s")
    rounds = parser.parse_args().rounds
    compare_stacks()
    compare_mixing()
    compare_cost(rounds)
    print("\n| One agent on all six servers under wrk | Memory, MB | CPU, percent of one core |\n|---|---|---|")
    for hz in (19, HZ):
        memory, load = in_new_lab(lambda lab: watch_all(lab, hz))
        print(f"| At {hz} Hz | {memory / MEGABYTE:.1f} | {100 * load:.2f} |", flush=True)


if __name__ == "__main__":
    main()
