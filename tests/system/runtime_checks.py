"""What the tests of all runtimes share."""

import json
import urllib.request
from datetime import datetime, timezone

from harness import BIN, names


def get(url):
    """None if the server does not answer."""
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
    except OSError:
        return None


def line_with(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def profile(fleet, pid, samples, *options):
    """Leaves out the first batches, which may have samples from before the agent knew the runtime."""
    agent = fleet.attach(pid, *options)
    fleet.await_samples(1)
    later = ("--since", datetime.now(timezone.utc).isoformat())
    fleet.await_samples(samples, *later)
    agent.stop()
    return sorted(fleet.stacks(*later), key=lambda stack: -stack["samples"])


def share(stacks, condition):
    """In percent of the samples."""
    return 100 * sum(stack["samples"] for stack in stacks if condition(stack)) / sum(s["samples"] for s in stacks)


def whole_share(stacks):
    return share(stacks, lambda stack: stack["complete"])


def split(stacks, heavy, light):
    """The first function's percentage of the time in the two, and theirs of all."""
    first, second = (share(stacks, lambda stack: name in names(stack["frames"])) for name in (heavy, light))
    return 100 * first / (first + second), first + second


def never_existed(stack):
    """Of a seesaw, whose sides each call their 1, 2 and 3 in order."""
    own = [name for name in names(stack["frames"])[::-1] if name.startswith(("left_", "right_"))]
    return not any(own == [f"{side}_{level}" for level in (1, 2, 3)][:len(own)] for side in ("left", "right"))


def threads(lab, pid):
    result = lab.run(BIN / "fleetstack", "threads", pid, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
