"""What the tests of `catch` share."""

import concurrent.futures
import json
import os
from pathlib import Path

from harness import BIN, TARGETS, names, status_field, tracer_of, until

OUT_OF_STOCK = "shop::OutOfStock"


class Quarry:
    """tests/targets/quarry.cpp"""

    def __init__(self, lab, program="quarry", prefix=()):
        self.process = lab.start(*prefix, TARGETS / program)
        self.pid = self.process.pid
        assert self.process.read_line() == "ready"

    def tell(self, verb, number=0):
        self.process.send_line(f"{int(number)} {verb}")

    def answer(self):
        return json.loads(self.process.read_line())

    def do(self, verb, number=0):
        self.tell(verb, number)
        return self.answer()

    def await_signals(self, number, count):
        until(lambda: self.do("count", number)["received"] >= count, "the signals")
        return self.do("count", number)

    def threads(self):
        return [int(tid) for tid in os.listdir(f"/proc/{self.pid}/task")]

    def states(self):
        return {status_field(tid, "State") for tid in self.threads()}

    def is_free(self):
        return not any(map(tracer_of, self.threads())) and not self.states() & {"T", "t"}


class Catch:
    """`fleetstack catch --json`, once it is armed."""

    def __init__(self, lab, *arguments, prefix=(), program=BIN / "fleetstack", **options):
        self.process = lab.start(*prefix, program, "catch", "--json", *arguments, **options)
        until(lambda: "Waiting in" in self.log() or self.process.poll() is not None, "the catch to be armed")
        assert "Waiting in" in self.log()

    def log(self):
        return self.process.log()

    def hits(self):
        # It would wait for room in the pipe.
        reader = concurrent.futures.ThreadPoolExecutor(1)
        output = reader.submit(self.process.stdout.read)
        reader.shutdown(wait=False)
        assert self.process.finish() == 0, self.log()
        text, hits = output.result().strip(), []
        while text:
            hit, end = json.JSONDecoder().raw_decode(text)
            hits.append(hit)
            text = text[end:].strip()
        return hits

    def hit(self):
        (hit,) = self.hits()
        return hit

    def failure(self):
        assert (self.process.finish(), self.process.stdout.read()) == (1, ""), self.log()
        return self.log()


def stack(hit, thread=0):
    return [name.partition("(")[0] for name in names(hit["threads"][thread]["frames"])]


def breakpoints_of(tracer):
    """How many perf events a process has open."""
    count = 0
    for link in Path(f"/proc/{tracer}/fd").iterdir():
        try:
            count += "perf_event" in os.readlink(link)
        except FileNotFoundError:
            pass
    return count
