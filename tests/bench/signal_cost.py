"""What the tracer costs a runtime that handles signals of its own all the time."""

import argparse
import time

import subject_go
import subject_jvm
from harness import TARGETS, status_field, tracer_of
from measuring import cpu_time, in_new_lab, spread

SIGNALS = 20000
SECONDS = 5


def one_signal(lab, kind):
    """In nanoseconds: how long it takes alone and traced, and the tracer's CPU time."""
    command = [TARGETS / "faulter", kind, SIGNALS]
    alone = int(lab.run(*command).stdout)
    shell = lab.start("sh", "-c", 'read -r line; "$@"; read -r line', "-", *command)
    lab.aggregator().attach(shell.pid, hz=19)
    tracer = tracer_of(shell.pid)
    before = cpu_time(tracer)
    shell.send_line()
    return alone, int(shell.read_line()), (cpu_time(tracer) - before) * 1e9 / SIGNALS


def under_load(lab, subject):
    """The tracer's wake-ups a second, and its CPU time as a share of the server's."""
    server, url = subject.serve(lab)
    fleet = lab.aggregator()
    fleet.attach(server.pid, hz=19)
    lab.start("wrk", "-t1", "-c8", "-d300", url)
    time.sleep(1)
    tracer = tracer_of(server.pid)

    def look():
        return int(status_field(tracer, "voluntary_ctxt_switches")), cpu_time(tracer), cpu_time(server.pid)
    before = look()
    time.sleep(SECONDS)
    wakes, ours, theirs = (after - first for first, after in zip(before, look()))
    assert not fleet.crashes()
    return wakes / SECONDS, ours / theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = range(parser.parse_args().rounds)
    print("| One handled signal, µs | Alone | Traced | The tracer's CPU |\n|---|---|---|---|")
    for name, kind in {"SIGURG": "signal", "SIGSEGV": "fault"}.items():
        columns = zip(*(in_new_lab(lambda lab: one_signal(lab, kind)) for _ in rounds))
        print("|", name, *(f"| {spread(column, 1e-3, 0)}" for column in columns), "|", flush=True)
    print("\n| Server under load | The tracer's wake-ups a second | Its CPU, % of the server's |\n|---|---|---|")
    for name, subject in {"Go": subject_go, "JVM": subject_jvm}.items():
        wakes, share = zip(*(in_new_lab(lambda lab: under_load(lab, subject)) for _ in rounds))
        print(f"| {name} | {spread(wakes, 1, 0)} | {spread(share, 100, 2)} |", flush=True)


if __name__ == "__main__":
    main()
