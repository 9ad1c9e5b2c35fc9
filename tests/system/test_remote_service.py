"""threads --service and catch --service, across hosts."""

import json
import os
import signal

import pytest
from clerks import Operator, assert_refused, await_log, hire, inspectors_of, output_of, tell
from harness import names, until


class Shop(Operator):
    def host(self, name, *lines, service="desk", allow=True):
        """A host with one clerk. More of `clerk.program` are watched too."""
        program = self.lab.copy("clerk")
        clerk = hire(self.lab, *lines, program=program)
        clerk.program = program
        clerk.agent = self.agent(name, "--match", program.name, "--service", service, allow=allow)
        until(lambda: self.fleet.query("hosts", "--host", name)["hosts"][0]["services"], "its service")
        return clerk


@pytest.fixture
def shop(fleet):
    return Shop(fleet)


def test_threads_merges_equal_stacks_and_names_who_is_missing(lab, shop):
    # A module is part of a frame, so the hosts run one file's name from two folders.
    for host, idlers in [("web-1", [2, 1]), ("web-2", [1])]:
        program = lab.copy("clerk", "clerk")
        for count in idlers:
            hire(lab, *["idle"] * count, program=program)
        shop.agent(host, "--match", program, "--service", "desk")
    shop.host("db", "idle", service="ledger")
    shop.host("web-3", allow=False)
    dead = shop.host("web-4").agent
    assert shop.pids("web-4")
    dead.kill()

    def merged():
        answer = shop.ask("threads", "--service", "desk")
        return len(answer["threads"]) == 2 and answer
    answer = until(merged, "the threads to settle")
    idle, main = answer["threads"]
    assert "idle_at_desk" in names(idle["frames"]) and "main" in names(main["frames"])
    assert [(stack["threads"], stack["processes"], stack["hosts"]) for stack in (idle, main)] == [(4, 3, 2), (3, 3, 2)]
    reasons = {entry["host"]: entry["reason"] for entry in answer["left_out"]}
    assert "does not allow" in reasons["web-3"] and set(reasons) == {"web-3", "web-4"}
    text = shop.run("threads", "--service", "d*k", "--host", "web-[23]").stdout
    assert "2 threads in 1 process on 1 host" in text and "web-3: it does not allow" in text
    assert sorted(entry["host"] for entry in shop.audit()[-4:] if "pids" in entry)[-1] == "web-2"
    assert len(shop.ask("ps", "--service", "desk")["processes"]) == 3
    assert_refused(shop.run("threads", "--service", "nothing"), "runs the service 'nothing'")


def test_catch_arms_all_that_allow_it_and_ends_everywhere_at_the_first_hit(shop):
    first, second, other = shop.host("web-1"), shop.host("web-2"), shop.host("db", service="ledger")
    shop.host("web-3", allow=False)
    cli = shop.start("catch", "--service", "desk", "--on", "SIGUSR1", "--json")
    await_log(cli, "armed in 2 processes on 2 hosts")
    assert "Left out web-3: it does not allow inspection" in cli.log()
    tell(other, "raise")
    tell(second, "raise")
    hit = json.loads(output_of(cli))
    assert (hit["host"], hit["pid"], hit["service"]) == ("web-2", second.pid, "desk")
    assert not inspectors_of(first.agent) and not inspectors_of(second.agent)
    assert sorted(entry.get("host", "") for entry in shop.audit() if entry["outcome"] == "done") == [
        "", "web-1", "web-2"]


def test_catch_follows_restarts_children_and_new_agents_and_counts_each_hit_once(lab, shop):
    first = shop.host("web-1")
    cli = shop.start("catch", "--service", "desk", "--on", "SIGUSR1", "--count", 3, "--json")
    await_log(cli, "armed in 1 process on 1 host")
    first.kill()
    restarted = hire(lab, program=first.program)
    await_log(cli, f"PID {restarted.pid} on web-1 is armed")
    child = tell(restarted, "fork")
    await_log(cli, f"PID {child} on web-1 is armed")
    os.kill(child, signal.SIGUSR1)
    assert json.loads(cli.read_line())["pid"] == child
    tell(restarted, "raise")
    assert json.loads(cli.read_line())["pid"] == restarted.pid
    late = shop.host("web-2")
    await_log(cli, f"PID {late.pid} on web-2 is armed")
    tell(late, "raise")
    assert json.loads(output_of(cli))["host"] == "web-2"


def test_catch_without_a_hit_says_why(shop):
    clerk = shop.host("web-1")
    result = shop.run("catch", "--service", "desk", "--on", "SIGUSR1", "--timeout", "50ms")
    assert result.returncode == 1 and "nothing was caught: the timeout of 50ms" in result.stderr
    result = shop.run("catch", "--service", "desk", "--on", "SIGKILL")
    assert result.returncode == 1 and "could be set in no process" in result.stderr
    cli = shop.start("catch", "--service", "desk", "--on", "SIGUSR1")
    await_log(cli, "armed in")
    clerk.agent.stop()
    await_log(cli, "Left out web-1: the agent has")
    cli.send_signal(signal.SIGINT)
    assert output_of(cli, 1) == "" and "nothing was caught: interrupted" in cli.log()
