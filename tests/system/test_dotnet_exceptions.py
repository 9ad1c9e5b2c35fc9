"""The exceptions of .NET are counted by type and site, honestly, and no failure of ours holds the process up."""

import os
import shutil
import signal

import pytest
from dotnet import Dotnet, pipe_threads, sessions
from harness import children_of, has_ended, names, status_field, suspend, until
from sitting import NOBODY

CHARGE = "Shop.PaymentDeclined in Shop.Program.Charge"
REFUND = "Shop.PaymentDeclined in Shop.Program.Refund"
# What one round of "mixed" throws. Rethrows are not among them.
MIXED = {CHARGE: 2, REFUND: 1, "Shop.Missing<int, System.Collections.Generic.List<string[]>> in Shop.Program.Find": 1,
         "Shop.OutOfStock in Shop.Program.Reserve": 1, "System.NullReferenceException in Shop.Program.Measure": 1,
         "System.FormatException in Shop.Program.Parse": 1, "System.TimeoutException in Shop.Program.Ship": 1,
         "System.NotSupportedException in Shop.Program.Connect": 1}


@pytest.fixture
def latest():
    """For what does not depend on the version."""
    return Dotnet(10)


def ask(fleet, *filters):
    return fleet.query("exceptions", "--limit", "0", *filters)


def counts(fleet, *filters):
    return {row["title"]: row["count"] for row in ask(fleet, *filters)["exceptions"]}


def total(fleet):
    answer = ask(fleet)
    return answer["uncounted"] + sum(row["count"] for row in answer["exceptions"])


def notes(fleet):
    return " ".join(note for host in fleet.query("hosts")["hosts"] for note in host["notes"])


def listener_of(agent):
    return next((pid for pid in children_of(agent.pid) if status_field(pid, "Name") == "fleetstack-list"), None)


def order(target, line):
    target.send_line(line)
    assert target.read_line() == "done"


def start(lab, *command):
    target = lab.start(*command)
    assert target.read_line() == "ready"
    return target


def listen(fleet, target, *options, pid=None):
    """Returns once a throw would be heard."""
    agent = fleet.agent("--pid", target.pid, *options, hz=19)
    until(lambda: sessions(pid or target.pid) == 1, "a session")
    return agent


def end(target, agent):
    target.stdin.close()
    assert (target.finish(), agent.finish()) == (0, 0)


def charge_and_end(fleet, target, agent, count):
    """New code can be named only while the process lives, and a container's files go with it."""
    before = total(fleet)
    order(target, f"charge {count}")
    until(lambda: total(fleet) >= before + count, "the throws")
    end(target, agent)


def test_each_site_is_one_row_with_a_true_count_on_any_version_and_tier(lab, fleet):
    for host, version, settings in [("a", 8, {}), ("b", 10, {}), ("c", 8, {"DOTNET_TieredCompilation": 0}),
                                    ("d", 10, {"DOTNET_TieredCompilation": 0})]:
        target = start(lab, *Dotnet(version).command(lab, "Thrower", **settings))
        agent = listen(fleet, target, "--host-name", host)
        # Until the agent knows that the session has begun, .NET 10's `throw;` passes for a throw that it missed.
        order(target, "refund 1")
        until(lambda: counts(fleet, "--host", host), "the first throw")
        if version == 10:
            order(target, "sleep 2500")  # that doubt lasts until the count has stood for a second
        order(target, "mixed 50")
        until(lambda: len(counts(fleet, "--host", host)) >= len(MIXED), "the throws")
        end(target, agent)
        expected = {title: 50 * count + (title == REFUND) for title, count in MIXED.items()}
        assert counts(fleet, "--host", host) == expected
    answer = ask(fleet)
    rows = {row["title"]: row for row in answer["exceptions"]}
    assert [row["hosts"] for row in answer["exceptions"]] == [4] * len(MIXED)
    assert (answer["uncounted"], answer["late_processes"]) == (0, 0)
    assert rows[CHARGE]["message"].endswith(" \x1b[31mwas declined 💳") and "\x1b" not in fleet.text("exceptions")
    assert rows[REFUND]["message"] == "x" * 900 + "…"
    stack = names(rows[CHARGE]["frames"])
    assert (stack[0], stack[-1], rows[CHARGE]["complete"]) == ("Shop.Program.Charge", "Shop.Program.Main", True)


def test_an_await_is_no_throw_though_it_arrives_before_the_throw_of_another_thread(lab, fleet, dotnet):
    for runs in range(1, 5):
        target = start(lab, *dotnet.command(lab, "Thrower"))
        agent = listen(fleet, target)
        order(target, "sleep 300")  # so that a report is due at once
        order(target, "awaits 200")
        until(lambda: total(fleet) >= 400 * runs, "the throws")
        end(target, agent)
    assert counts(fleet) == {REFUND: 800, "System.TimeoutException in Shop.Program.Ship": 800}


def test_a_command_is_heard_from_its_start_to_its_exit(lab, fleet, dotnet):
    agent = fleet.agent("--", *dotnet.command(lab, "Thrower", "refund 7"), hz=19)
    assert (agent.read_line(), agent.read_line()) == ("ready", "done")
    (command,) = until(lambda: [pid for pid in children_of(agent.pid) if sessions(pid) == 1], "a session")
    until(lambda: total(fleet) == 7, "the first throws, heard or not")
    agent.send_line("charge 30\nexit 3")
    assert agent.finish() == 3 and agent.log() == ""
    assert (counts(fleet)[CHARGE], total(fleet)) == (30, 37)


def test_events_that_the_runtime_drops_are_counted(lab, fleet, dotnet):
    target = start(lab, *dotnet.command(lab, "Thrower"))
    agent = listen(fleet, target)
    order(target, "bulk 5000")
    order(target, "huge 1")
    until(lambda: total(fleet) == 5001, "every throw to be counted")
    end(target, agent)
    answer = ask(fleet)
    assert answer["uncounted"] and answer["exceptions"][0]["lower_bound"] and total(fleet) == 5001
    assert "type and site are unknown" in " ".join(fleet.text("exceptions").split())


def test_a_storm_is_heard_in_part_and_counted_whole(lab, fleet, latest):
    target = start(lab, *latest.command(lab, "Thrower"))
    agent = listen(fleet, target)
    thrown = []

    def throw(line):
        order(target, line)
        thrown.append(int(line.split()[1]))
        return ask(fleet)
    throw("storm 190000")
    until(lambda: total(fleet) == sum(thrown), "the burst")
    dropped = ask(fleet)["uncounted"]
    until(lambda: throw("storm 10000")["uncounted"] > dropped + 10000, "a pause")
    until(lambda: REFUND in [row["title"] for row in throw("refund 1")["exceptions"]], "the pause to end")
    until(lambda: total(fleet) == sum(thrown), "every throw to be counted")
    end(target, agent)
    assert total(fleet) == sum(thrown)


def test_another_user_in_a_container_with_a_private_tmp_is_heard(lab, fleet, dotnet):
    app = dotnet.install(lab, "Thrower")
    # The lab may lie under /tmp, and .NET where this user cannot go.
    script = 'mount -t tmpfs none /mnt && mkdir /mnt/app /mnt/net && mount --bind "$0" /mnt/app && ' \
             'mount --bind "$1" /mnt/net && mount -t tmpfs none /tmp && cd / && shift && exec "$@"'
    target = start(lab, "unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script,
                   app.parent, dotnet.root, *NOBODY, *dotnet.environment(lab, TMPDIR=""), "/mnt/net/dotnet", "exec",
                   "/mnt/app/Thrower.dll")
    agent = listen(fleet, target, pid=children_of(target.pid)[0])
    charge_and_end(fleet, target, agent, 5)
    assert counts(fleet) == {CHARGE: 5}


def test_a_process_that_sees_another_start_time_is_heard(lab, fleet, latest):
    target = start(lab, "unshare", "--time", "--boottime", "1000", "--fork", "--kill-child",
                   *latest.command(lab, "Thrower"))
    agent = listen(fleet, target, pid=children_of(target.pid)[0])
    charge_and_end(fleet, target, agent, 5)
    assert counts(fleet) == {CHARGE: 5}


def test_the_messages_of_a_set_uid_program_are_withheld(lab, fleet, latest):
    root = lab.new_path("net")
    root.mkdir()
    shutil.copy(latest.root / "dotnet", root)
    for folder in ["host", "shared"]:
        (root / folder).symlink_to(latest.root / folder)
    os.chown(root / "dotnet", 0, 65534)
    (root / "dotnet").chmod(0o2755)
    # Such a program is given no TMPDIR, and ends cleanly, so it leaves nothing in /tmp.
    target = start(lab, *latest.environment(lab), root / "dotnet", "exec", latest.install(lab, "Thrower"))
    agent = listen(fleet, target)
    charge_and_end(fleet, target, agent, 5)
    assert [(row["count"], row["message"]) for row in ask(fleet)["exceptions"]] == [(5, "")]


def test_without_diagnostics_throws_are_counted_and_the_host_says_why_no_more(lab, fleet, dotnet):
    target = start(lab, *dotnet.command(lab, "Thrower", "charge 3", DOTNET_EnableDiagnostics=0))
    assert target.read_line() == "done"
    agent = fleet.agent("--pid", target.pid, hz=19)
    until(lambda: "fix: start it without DOTNET_EnableDiagnostics=0" in notes(fleet), "the note")
    order(target, "charge 20")
    until(lambda: total(fleet) == 20, "the count")
    assert not counts(fleet) and "20 more throws" in fleet.text("exceptions")
    assert agent.log().count("diagnostics are switched off") == 1


def test_a_socket_of_another_process_gets_no_request(lab, fleet, latest):
    target, other = (start(lab, *latest.command(lab, "Thrower")) for _ in range(2))
    (ours,), (theirs,) = (lab.dir.glob(f"dotnet-diagnostic-{process.pid}-*") for process in (target, other))
    theirs.replace(ours)
    fleet.agent("--pid", target.pid, hz=19)
    until(lambda: "no diagnostics socket in its TMPDIR; fix" in notes(fleet), "the note")
    assert (sessions(target.pid), sessions(other.pid)) == (0, 0)


def test_a_stopped_process_delays_no_other(lab, fleet, latest):
    stopped, target = (start(lab, *latest.command(lab, "Thrower")) for _ in range(2))
    stopped.send_signal(signal.SIGSTOP)
    listen(fleet, target, "--pid", stopped.pid, "--crashes", "off")
    order(target, "charge 5")
    until(lambda: counts(fleet) == {CHARGE: 5}, "the throws")
    stopped.send_signal(signal.SIGCONT)
    until(lambda: sessions(stopped.pid) == 1, "its session")


def test_a_process_throws_and_exits_while_agent_and_listener_are_stopped(lab, fleet, dotnet):
    target = start(lab, *dotnet.command(lab, "Thrower"))
    agent = listen(fleet, target)
    for pid in (agent.pid, listener_of(agent)):
        os.kill(pid, signal.SIGSTOP)
    order(target, "bulk 1000")
    target.stdin.close()
    assert target.finish() == 0
    agent.send_signal(signal.SIGCONT)
    assert agent.finish() == 0 and ask(fleet)["late_processes"]


def test_a_stopped_agent_loses_no_throw(lab, fleet, latest):
    target = start(lab, *latest.command(lab, "Thrower"))
    agent = listen(fleet, target)
    suspend(agent.pid)
    for _ in range(10):
        order(target, "charge 100")
        order(target, "sleep 110")
    agent.send_signal(signal.SIGCONT)
    # Code that is newer than all that the agent has seen can be named only while the process lives.
    until(lambda: total(fleet) >= 1000, "the throws")
    end(target, agent)
    assert (counts(fleet), total(fleet)) == ({CHARGE: 1000}, 1000)


def test_no_session_is_left_behind(lab, fleet, dotnet):
    target = start(lab, *dotnet.command(lab, "Thrower"))
    agent = listen(fleet, target, "--crashes", "off")
    for _ in range(2):
        listener, threads = listener_of(agent), pipe_threads(target.pid)
        os.kill(listener, signal.SIGKILL)
        until(lambda: len(now := pipe_threads(target.pid)) == 2 and now - threads, "a new session in place of the old")
    listener = listener_of(agent)
    agent.kill()
    until(lambda: has_ended(listener) and not sessions(target.pid), "the listener to end its session")
    assert listen(fleet, target).stop() == 0
    until(lambda: not sessions(target.pid), "the session to end")
    order(target, "charge 1")


def test_a_reload_goes_on_without_a_gap_or_turns_them_off(lab, fleet, latest):
    config = lab.new_path("config")
    config.write_text("")
    target = start(lab, *latest.command(lab, "Thrower"))
    agent = listen(fleet, target, "--config", config)

    def reload(text):
        reloads = agent.log().count("reloaded")
        config.write_text(text)
        agent.send_signal(signal.SIGHUP)
        order(target, "charge 0" if text else "charge 10")
        until(lambda: agent.log().count("reloaded") > reloads, "the reload")
    reload("")
    reload("exceptions = false")
    assert not listener_of(agent)
    until(lambda: not sessions(target.pid), "the session to end")
    order(target, "charge 100")
    reload("exceptions = true")
    until(lambda: sessions(target.pid) == 1, "a session")
    charge_and_end(fleet, target, agent, 1)
    assert (counts(fleet), total(fleet), ask(fleet)["late_processes"]) == ({CHARGE: 11}, 11, 0)


def test_the_listener_runs_only_beside_dotnet_and_only_if_wanted(lab, fleet, latest):
    target, sleeper = start(lab, *latest.command(lab, "Thrower")), lab.start("sleep", "300")
    unwanted = fleet.agent("--pid", target.pid, "--no-exceptions", "--crashes", "off", hz=19)
    until(lambda: fleet.query("hosts")["hosts"], "a report")
    assert not listener_of(unwanted) and not sessions(target.pid)
    agent = listen(fleet, target, "--pid", sleeper.pid)
    target.stdin.close()
    until(lambda: not listener_of(agent), "the listener to end")
    assert agent.poll() is None


def test_a_new_exception_alerts_once_if_that_is_asked_for(lab, latest):
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url)
    target = start(lab, *latest.command(lab, "Thrower"))
    agent = listen(fleet, target)
    order(target, "charge 1")
    until(lambda: counts(fleet), "the known exception")
    fleet.kill()
    fleet.options += ("--alert-new-exceptions",)
    fleet.start()
    for line in ["refund 2", "charge 1", "sleep 300", "refund 1"]:
        order(target, line)
    # An agent that ends before it has found the aggregator again keeps them in its spool.
    until(lambda: total(fleet) >= 5, "the throws")
    end(target, agent)
    (call,) = until(lambda: webhook.calls, "the alert")
    (row,) = (row for row in ask(fleet)["exceptions"] if row["title"] == REFUND)
    assert (call["type"], call["data"]["id"], row["count"]) == ("exception.new", row["id"], 3)
    assert [alert["exception"]["id"] for alert in fleet.query("alerts")["alerts"]] == [row["id"]]
