"""Records real servers with the real agent: the stacks that load.h replays. Each service is a folder of spool files."""

import os
import shutil
import time
from pathlib import Path

import subject_jvm
import subject_python
from dotnet import Dotnet
from harness import TARGETS, Nginx, children_of, until
from measuring import cpu_time, in_new_lab

HZ = 4999
SAMPLES = 50_000
# Of the server's CPU time. Stacks of a compiler at work would pass for a tail that never ends.
WARM_UP = {"kestrel": 15, "jvm": 10}


def loaded(lab, process, url):
    lab.start("wrk", "-t1", "-c8", "-d900", url)
    return process


def nginx(lab):
    server = Nginx(lab)
    server.load()
    return server.process


def kestrel(lab):
    site = lab.start(*Dotnet(8).command(lab, "Site"))
    return loaded(lab, site, f"{site.read_line()}/json")


SUBJECTS = {
    "gunicorn": lambda lab: loaded(lab, *subject_python.serve(lab)),
    "jvm": lambda lab: loaded(lab, *subject_jvm.serve(lab)),
    "kestrel": kestrel,
    "nginx": nginx,
    "shop": lambda lab: lab.start(TARGETS / "shop"),
}


def let_run(server, seconds):
    pids = [server.pid, *children_of(server.pid)]
    end = sum(map(cpu_time, pids)) + seconds
    while sum(map(cpu_time, pids)) < end:
        assert server.poll() is None, server.log()
        time.sleep(0.2)


def record(lab, service, folder):
    """The aggregator only gives a token. With it gone, batches stay on the spool, each with all its definitions."""
    server, fleet, state = SUBJECTS[service](lab), lab.aggregator(), lab.new_path("state")
    fleet.process.stop()
    let_run(server, WARM_UP.get(service, 1))
    agent = lab.start(*fleet.agent_command("--pid", server.pid, "--hz", HZ, "--flush", "2s", "--service", service,
                                           "--release", "1.0.0", state=state))
    # These may have samples from before the agent knew the runtime.
    early = until(lambda: set(state.glob("spool/*.profile")), "the first batch")
    let_run(server, SAMPLES / HZ)
    agent.stop()
    folder.mkdir()
    for path in set(state.glob("spool/*.profile")) - early:
        shutil.copy(path, folder)


def recording():
    """Its folder. What that lacks is recorded first, which takes half a minute for each service."""
    root = Path(os.environ.get("FLEETSTACK_RECORDING", TARGETS / "recording"))
    root.mkdir(exist_ok=True)
    for service in SUBJECTS:
        if not (root / service).exists():
            partial = root / f".{service}"
            shutil.rmtree(partial, ignore_errors=True)
            in_new_lab(lambda lab: record(lab, service, partial))
            partial.rename(root / service)
    return root


if __name__ == "__main__":
    print(recording())
