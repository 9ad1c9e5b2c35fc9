"""The CLI's conventions: suggestions, login, colour, pipes, progress, times, and files as people write them."""

import json
import os
import re
import signal
import subprocess

import pytest
from harness import TARGETS, free_port, suspend, until
from terminal import CLI, COLOUR, Terminal, commands, server_variables, shown


def test_a_slip_gets_the_nearest_name(lab, fleet):
    for name in commands():
        slip = name[:-2] + name[-1] + name[-2] if name[-1] != name[-2] else name[:-1]
        if slip not in commands():
            assert re.search(rf"did you mean ({name}|{name[:-2]})\?", lab.run(CLI, slip).stderr), slip
    fleet.attach(lab.start("cat").pid, "--service", "checkout-api", "--host-name", "web-17", "--allow-inspect")
    until(lambda: fleet.cli("ps", "--host", "web-17", role="operator").returncode == 0, "the relay")
    until(lambda: any(host["services"] for host in fleet.query("hosts")["hosts"]), "the service")
    for arguments, meant in [("exc", "exceptions"), ("heap wyh 1", "why"), ("alerts tset", "test"),
                             ("--by host top --sinse 1h", "--since"), ("export --format prof", "pprof"),
                             ("top --service chekcout-api", "checkout-api"), ("crashes --service api", "checkout-api"),
                             ("hosts --host web17", "web-17"), ("ps --host web17", "web-17"),
                             ("threads --service checkout", "checkout-api")]:
        result = fleet.cli(*arguments.split(), role="operator")
        assert f"id you mean {meant}?" in result.stdout + result.stderr, arguments
    assert "mean" not in lab.run(CLI, "xylophone").stderr + fleet.text("top", "--service", "xylophone")


def test_login_saves_what_works_and_keeps_the_rest(lab, fleet):
    config, token = lab.dir / ".config/fleetstack/config", lab.dir / "my #1's.token"
    token.write_bytes((fleet.data / "reader.token").read_bytes())
    assert "fleetstack login" in lab.run(CLI, "hosts").stderr
    for url, file in [(f"tcp://127.0.0.1:{free_port()}", token), (fleet.url, fleet.data / "agent.token")]:
        result = lab.run(CLI, "login", url, "--token-file", file)
        assert result.returncode == 1 and "nothing was saved" in result.stderr and not config.exists()

    assert "Logged in to" in lab.run(CLI, "login", fleet.url, "--token-file", token.name).stdout
    assert config.read_text() == f'server = {fleet.url}\ntoken-file = "{token}"\n'
    assert lab.run(CLI, "hosts").returncode == 0

    dotfile = lab.dir / "dotfile"
    dotfile.write_bytes(b"\xef\xbb\xbf# mine\r\nSERVER = tcp://127.0.0.1:1\r\ntimeout = 1m")
    config.unlink()
    config.symlink_to(dotfile)
    result = lab.run(CLI, "login", "--server", fleet.url, "--token-file", "-", "--json", input=token.read_text(),
                     env={"FLEETSTACK_SERVER": "tcp://127.0.0.1:2"})
    assert "FLEETSTACK_SERVER is set" in result.stderr
    assert json.loads(result.stdout) == {"server": fleet.url, "token_file": f"{config}.token", "config": str(config),
                                         "hosts": 0}
    assert dotfile.read_text() == f"# mine\nserver = {fleet.url}\ntimeout = 1m\ntoken-file = {config}.token\n"
    assert os.stat(f"{config}.token").st_mode & 0o777 == 0o600 and lab.run(CLI, "hosts").returncode == 0


def test_files_are_read_as_people_and_windows_write_them(lab):
    fleet = lab.aggregator(scheme="tls+tcp")
    secret, *rest = re.findall(r"^[^#\n].*", (fleet.data / "reader.token").read_text(), re.M)
    token, config = lab.dir / "my token", lab.dir / "config"
    token.write_text("\ufeff" + "".join(f"{line} \t\r\n" for line in [f'"{secret}"', *rest]))
    config.write_text(f"\ufeffSERVER = '{fleet.url}'  \r\nToken_File=\"{token}\" \r\n")
    assert lab.run(CLI, "hosts", "--config", config).returncode == 0
    config.write_text("# mine\r\n\r\nTokn-File = x\r\n")
    result = lab.run(CLI, "hosts", "--config", config)
    assert result.returncode == 2 and "config:3: unknown key 'Tokn-File' (did you mean token-file?)" in result.stderr


def test_colour_is_only_for_a_terminal_that_wants_it(lab, fleet):
    fleet.watch(TARGETS / "crasher", "checkout")
    env = server_variables(fleet)
    for command in ["crashes", "hosts"]:
        assert COLOUR.search(shown(lab, CLI, command, env=env))
        for refusal in [{"NO_COLOR": "1"}, {"TERM": "dumb"}]:
            assert "\x1b" not in shown(lab, CLI, command, env={**env, **refusal})
        assert "\x1b" not in lab.run(CLI, command, env={**env, "TERM": "xterm"}).stdout


@pytest.mark.parametrize("ignored", [False, True])
def test_a_closed_pipe_ends_quietly_and_a_full_disk_does_not(lab, fleet, ignored):
    fleet.watch(TARGETS / "burner", "split", "0.05")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, open("/dev/full", "w") as full:
        for arguments in [["--help"], ["--version"], ["top"], ["hosts", "--json"], ["export", "--format", "folded"]]:
            def run(output):
                # Python ignores SIGPIPE, as systemd does for its services.
                return subprocess.run([CLI, *arguments], stdout=output, stderr=subprocess.PIPE, text=True,
                                      restore_signals=not ignored, env={**lab.env, **server_variables(fleet)})
            result = run(pipe)
            assert (result.returncode, result.stderr) == (-signal.SIGPIPE, ""), arguments
            result = run(full)
            assert result.returncode == 1 and "No space left" in result.stderr, arguments


def test_a_long_wait_shows_progress_on_a_terminal_and_leaves_no_trace(lab, fleet):
    env = server_variables(fleet)
    suspend(fleet.process.pid)
    piped = lab.start(CLI, "hosts", "--timeout", "60s", env=env)
    with Terminal(lab, CLI, "hosts", "--timeout", "60s", env=env) as terminal:
        terminal.expect(r"^\r. Waiting for the aggregator, \d+s")
        fleet.process.send_signal(signal.SIGCONT)
        assert terminal.finish().startswith("No agent has reported yet")
        assert re.search(rb"\r {30,}\rNo agent has reported yet", terminal.output)
    assert piped.finish() == 0 and piped.log() == ""


def test_a_time_without_a_zone_says_which_was_assumed(lab, fleet):
    env = {**server_variables(fleet), "TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}

    def ask(*arguments):
        return lab.run(CLI, "top", "--json", *arguments, env=env)
    result = ask("--since", "2024-03-01 14:05", "--until", "2024-07-01T14:05:00Z")
    assert result.stderr == "'2024-03-01 14:05' is taken as 2024-03-01 14:05:00 CET (+01:00).\n"
    scope = json.loads(result.stdout)["scope"]
    assert (scope["since"], scope["until"]) == ("2024-03-01T13:05:00.000Z", "2024-07-01T14:05:00.000Z")
    for time in ["90m", "1h30m", "2d", "1709301900", "2024-03-01T14:05:00+05:30"]:
        result = ask("--since", time)
        assert (result.returncode, result.stderr) == (0, "")
    for time, shown_as in [("yesterday", "00:00:00"), ("14:05", "14:05:00")]:
        result = ask("--since", time)
        assert result.returncode == 0 and re.search(rf"{shown_as} CES?T", result.stderr)
    result = lab.run(CLI, "diff", "--base", "time=2024-03-01 14:05..2024-03-01 15:05", "--new", "time=1h",
                     env={**server_variables(fleet), "TZ": "UTC0"})
    assert result.returncode == 0 and result.stderr.count(":05:00 UTC.\n") == 2
    for arguments, cause in [(["--since", "2024-10-27 02:30"], "came twice"),
                             (["--since", "2024-03-01 14:05", "--until", "15:00"], "the range is ambiguous"),
                             (["--since", "today", "--until", "yesterday"], "the range is reversed")]:
        result = ask(*arguments)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1) and cause in result.stderr
