"""The bytes that the real agent and its aggregator exchange over TLS, beside gzipped pprof of the same intervals."""

import argparse
import datetime
import time

from harness import Lab
from load.record import SUBJECTS, WARM_UP, let_run
from measuring import in_new_lab, spread
from scraping import MONITORED, Scraper
from wiretap import Wiretap

# Time runs 50 times as fast: one busy core gives the 456 samples of the reference host's flush.
FLUSH = 0.2
HZ = 2280
BATCHES_IN_A_ROUND = 10
AIM = 4


def moment(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="milliseconds")


def measure(lab: Lab, service: str, settling: int, rounds: int) -> str:
    server, fleet = SUBJECTS[service](lab), lab.aggregator(*MONITORED, scheme="tls+tcp")
    tap, scraper = Wiretap(fleet), Scraper(fleet.process)
    let_run(server, WARM_UP.get(service, 1))
    agent = lab.start(*fleet.agent_command("--pid", server.pid, "--hz", HZ, "--flush", f"{FLUSH}s",
                                           "--service", service, url=tap.url))

    def read_after(batches: float) -> dict:
        """Halfway to the next batch."""
        values = scraper.await_value("batches_total", lambda count: count >= batches)
        time.sleep(FLUSH / 3)
        up, down = tap.byte_counts()
        return {"batches": values["batches_total"], "samples": values["samples_total"], "up": up, "down": down,
                "at": time.time()}
    time.sleep(settling * FLUSH)
    marks = [read_after(settling)]
    for _ in range(rounds):
        marks.append(read_after(marks[-1]["batches"] + BATCHES_IN_A_ROUND))
    agent.stop()
    server.kill_group()
    tap.close()

    rows = []
    for before, after in zip(marks, marks[1:]):
        row = {key: after[key] - before[key] for key in before}
        edges = [moment(before["at"] + row["at"] * step / row["batches"]) for step in range(int(row["batches"]) + 1)]
        exported = size = 0
        for since, until in zip(edges, edges[1:]):
            path, interval = lab.new_path("profile"), ("--since", since, "--until", until)
            if samples := fleet.coverage(*interval)["samples"]:
                assert fleet.cli("export", "--format", "pprof", "-o", path, *interval).returncode == 0
                exported, size = exported + samples, size + path.stat().st_size
        ours = (row["up"] + row["down"]) / row["samples"]
        rows.append((row["samples"] / row["batches"], ours, size / exported, size / exported / ours))
    columns = [spread(values, 1, digits) for values, digits in zip(zip(*rows), (0, 1, 1, 1))]
    return f"| {service} | {' | '.join(columns)} | {AIM} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--settling", type=int, default=60, help="batches before the first round")
    parser.add_argument("--only", choices=SUBJECTS, nargs="*", default=list(SUBJECTS))
    options = parser.parse_args()
    print("| Subject | Samples in a batch | Bytes a sample, both ways | Gzipped pprof | Times fewer | Aim |")
    print("|---|--:|--:|--:|--:|--:|")
    for service in options.only:
        print(in_new_lab(lambda lab: measure(lab, service, options.settling, options.rounds)), flush=True)


if __name__ == "__main__":
    main()
