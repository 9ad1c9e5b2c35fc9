"""Runs the commands of docs/walkthroughs on a terminal of 80 columns, and checks what they show against the page."""

import re
import shlex

from harness import ROOT, until
from terminal import CLI, COLOUR, Terminal, columns, server_variables


def open_shop(fleet, host, release, *arguments, hz=997):
    shop = fleet.lab.start(fleet.lab.copy("bazaar" if release == "1.4" else "bazaar-later", "shop"), *arguments)
    assert shop.read_line() == "ready"
    agent = fleet.attach(shop.pid, "--host-name", host, "--release", release, "--allow-inspect", hz=hz)
    return shop, agent


def follow(fleet, page, real=lambda shown: {}):
    """`real` maps the page's PIDs, IDs and addresses to this fleet's, given all that has been shown so far."""
    text, shown = (ROOT / "docs/walkthroughs" / page).read_text(), ""
    steps = re.findall(r"^\$ (fleetstack.*)\n((?:(?!\$ |```).*\n)*)", text, re.M)
    assert len(steps) >= 3

    def here(words):
        for theirs, ours in real(shown).items():
            words = words.replace(theirs, str(ours))
        return words
    for command, output in steps:
        with Terminal(fleet.lab, CLI, *shlex.split(here(command))[1:], env=server_variables(fleet, "operator")) as tty:
            screen = COLOUR.sub("", tty.finish())
            assert tty.process.returncode == 0, screen
        print(f"$ {here(command)}\n{screen}")
        shown += screen
        # What the page points at: its functions and types, and the commands that it is offered.
        for words in re.findall(r"shop::[\w:]++(?!…)|fleetstack [a-z].*", output):
            assert here(words) in screen
        # A command that is offered stays whole, so that it can be copied.
        lines = [line for line in screen.splitlines() if not line.lstrip().startswith("fleetstack ")]
        assert "--markdown" in command or max(map(columns, lines)) <= 80


def test_high_cpu_after_a_deploy(fleet):
    # Both run on, or the later one's samples would in time make its new function the service's hottest.
    for release in ("1.4", "1.5"):
        for host in ("web-1", "web-2"):
            open_shop(fleet, host, release)
        fleet.await_samples(600, "--release", release)
    follow(fleet, "high-cpu.md")


def test_a_stack_overflow_under_load(fleet):
    first, second = (open_shop(fleet, host, "1.4", hz=199)[0] for host in ("web-1", "web-2"))
    fleet.await_samples(50)
    for shop in (first, second):
        shop.send_line()
    (crash,) = fleet.await_crashes(2)
    follow(fleet, "stack-overflow.md", lambda shown: {"5f1c09ab": crash["id"][:8]})
    assert fleet.query("crash", crash["id"])["state"] == "resolved"


def test_a_leak(fleet):
    shop, _ = open_shop(fleet, "web-1", "1.4", "leak", hz=19)
    until(lambda: any(row["steady"] for row in fleet.query("memory")["processes"]), "the growth")

    def real(shown):
        address = re.search(r"0x[0-9a-f]{8,}(?=.*shop::Session)", shown)
        return {"8132": shop.pid, **({"0x7f3a5c0012a0": address[0]} if address else {})}
    follow(fleet, "leak.md", real)
