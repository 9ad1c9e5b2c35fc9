"""How right profiles are: for each runtime, and for deep stacks, brief processes and periodic work."""

import argparse
import importlib
import time
from dataclasses import dataclass, field
from pathlib import Path

from dotnet import Dotnet
from harness import BIN, TARGETS, cpu_seconds, in_cgroup, names, until
from measuring import in_new_lab
from runtime_checks import get, share
from runtime_cost import SUBJECTS

BURNER = TARGETS / "burner"
SPLIT = {"burn_half": 50, "burn_three_tenths": 30, "burn_fifth": 20}
# Each server's two functions, which take 75 and 25% of their time.
PAIRS = {
    "CPython 3.11": ("price_basket", "render_page"),
    "Go": ("main.priceBasket", "main.renderPage"),
    "JVM 17": ("shop.Server.priceBasket", "shop.Server.renderPage"),
    "PHP 8.2": ("Basket::price", "renderPage"),
    "node 20": ("priceBasket", "renderPage"),
    "Rust": ("server::Basket::price", "server::render"),
}


@dataclass
class Subject:
    selector: tuple
    weights: object = field(default_factory=lambda: lambda: SPLIT)  # called at the end: the functions' true times
    root: str = ""  # a stack that has this function is whole, though no unwind information says so


def start_server(lab, name):
    module, query = SUBJECTS[name]
    server, url = importlib.import_module(f"subject_{module}").serve(lab)
    before = get(url).split()
    lab.start("wrk", "-t1", "-c2", "-d900", url + query)

    def weights():
        # The JVM compiles its two loops differently, so its server times them.
        times = [int(now) - int(then) for now, then in zip(get(url).split(), before)] if module == "jvm" else (75, 25)
        return dict(zip(PAIRS[name], times))
    return Subject(("--pid", server.pid), weights)


def start_kestrel(lab):
    site = lab.start(*Dotnet("8").command(lab, "Site"))
    lab.start("wrk", "-t1", "-c8", "-d900", f"{site.read_line()}/split")
    until(lambda: cpu_seconds(site.pid) > 2, "the site to warm up")
    return Subject(("--pid", site.pid), lambda: {"Shop.Site.Price": 50, "Shop.Site.Tax": 30, "Shop.Site.Ship": 20})


def burner(*arguments, root=""):
    return lambda lab: Subject(("--pid", lab.start(BURNER, *arguments).pid), root=root)


def start_brief_in_cgroup(lab):
    lab.start(*in_cgroup(lab.cgroup()), BURNER, "brief")
    return Subject(("--cgroup", lab.cgroup()))


def start_brief_by_pid(lab):
    """Beside another process, or the agent would take their cgroup for it."""
    lab.start(*in_cgroup(lab.cgroup()), "sleep", 900)
    return Subject(("--pid", lab.start(*in_cgroup(lab.cgroup()), BURNER, "brief").pid))


# The name, the rate, the length in units of --seconds, and what starts it.
ROWS = [
    ("Native", 997, 1, burner("split")),
    (".NET 8", 997, 1, start_kestrel),
    *((name, 997, 1, lambda lab, name=name: start_server(lab, name)) for name in PAIRS),
    ("100 KiB deep, first thread", 997, 1, burner("buried", 100, "first")),
    ("100 KiB deep, other thread", 997, 1, burner("buried", 100, "thread")),
    ("100 KiB deep, coroutine", 997, 1, burner("buried", 100, "coroutine", root="start_sinking")),
    ("200 KiB deep", 997, 1, burner("buried", 200, "first")),
    ("Processes of 5 ms, by `--pid`", 997, 1, start_brief_by_pid),
    ("Processes of 5 ms, by `--pid`", 19, 1, start_brief_by_pid),
    ("Processes of 5 ms, by `--cgroup`", 19, 4, start_brief_in_cgroup),
    ("A period of 10 ms", 19, 4, burner("periodic")),
]


def grade(fleet, host, subject, weights):
    """Samples; the worst share's error and its standard deviation; whole stacks; CPU time that was sampled."""
    stacks, coverage = fleet.stacks("--host", host), fleet.coverage("--host", host)
    seen = 100 * coverage["cpu_seconds"] / (coverage["cpu_seconds"] + max(coverage["unsampled_seconds"], 0))
    counts = {name: sum(stack["samples"] for stack in stacks if name in names(stack["frames"])) for name in weights}
    inside = sum(counts.values())
    if not inside:
        return f"{coverage['samples']} | | | {seen:.1f}"
    error, truth = max((abs(counts[name] / inside - weight / sum(weights.values())), weight / sum(weights.values()))
                       for name, weight in weights.items())
    whole = share(stacks, lambda stack: stack["complete"] or subject.root in filter(None, names(stack["frames"])))
    return (f"{coverage['samples']:,} | {100 * error:.1f} ({100 * (truth * (1 - truth) / inside) ** 0.5:.1f}) "
            f"| {whole:.2f} | {seen:.1f}")


def measure(lab, start, hz, seconds, builds):
    """Each build's agent watches the same processes at the same time, from its first sample to its last."""
    fleet, subject = lab.aggregator(), start(lab)
    agents = [lab.start(build / "fleetstack-agent", *fleet.agent_command(
        *subject.selector, "--hz", hz, "--crashes", "off", "--host-name", f"build-{number}")[1:])
        for number, build in enumerate(builds)]
    time.sleep(seconds)
    for agent in agents:
        agent.terminate()
    weights = subject.weights()
    for agent in agents:
        assert agent.finish() == 0, agent.log()
    return [grade(fleet, f"build-{number}", subject, weights) for number in range(len(builds))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1, help="makes each row so many times as long")
    parser.add_argument("--seconds", type=float, default=6, help="of most rows")
    parser.add_argument("--beside", type=Path, help="a folder with another build's agent, whose columns come last")
    parser.add_argument("--only", default="", help="the rows with this in their name")
    options = parser.parse_args()
    builds = [BIN, *filter(None, [options.beside])]
    columns = "Samples | Share error, points (σ) | Whole stacks, % | Time sampled, %"
    print(f"| Subject | Hz | {' | '.join(columns for _ in builds)} |\n|---|---|{'---|' * 4 * len(builds)}")
    for name, hz, length, start in ROWS:
        if options.only in name:
            cells = in_new_lab(lambda lab: measure(lab, start, hz, length * options.seconds * options.rounds, builds))
            print(f"| {name} | {hz} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
