"""What the tests of all runtimes share."""

import collections
import json
import urllib.request

from harness import BIN, names, until


def get(url):
    """None if the server does not answer."""
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
    except OSError:
        return None


def line_with(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def profile(fleet, pid, samples, *options):
    """Leaves out the first batch, which may have samples from before the agent knew the runtime."""
    def key(stack):
        return json.dumps([stack["frames"], stack["complete"]])
    state = fleet.lab.new_path("state")
    agent = fleet.attach(pid, *options, state=state)
    until(fleet.stacks, "the first samples")
    older = list(state.glob("spool/*.profile"))
    until(lambda: not any(path.exists() for path in older), "the older batches, which are sent last")
    early = collections.Counter()
    for stack in fleet.stacks():
        early[key(stack)] += stack["samples"]
    fleet.await_samples(early.total() + samples)
    agent.stop()
    stacks = fleet.stacks()
    for stack in stacks:
        left_out = min(stack["samples"], early[key(stack)])
        early[key(stack)] -= left_out
        stack["samples"] -= left_out
    return sorted((stack for stack in stacks if stack["samples"]), key=lambda stack: -stack["samples"])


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
