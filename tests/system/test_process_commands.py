"""The CLI's side of sample, threads and catch: arguments, text, the terminal and the inspector's life."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
from clerks import CLI, assert_refused, await_log, hire, inspectors_of, output_of, parsed, tell
from harness import BIN, depth, names, tracer_of, until


@pytest.mark.parametrize("words", [["/S", 3, "/I", 5], ["/i", 5, "/s", 3], ["-s", 3, "--interval", 5]])
def test_sample_takes_either_spelling_and_needs_no_server(lab, words):
    clerk = hire(lab)
    report = parsed(lab.run(CLI, "sample", clerk.pid, *words, "--json", env={"FLEETSTACK_SERVER": "nonsense"}))
    assert (report["samples"], report["ended_early"], report["pid"]) == (3, False, clerk.pid)


@pytest.mark.parametrize("arguments, words", [
    ("sample", "TARGET is missing"),
    ("sample 1 2", "unexpected argument '2'"),
    ("sample 1 /S", "/S needs a value"),
    ("sample 1 /s 0", "/s: 0 is out of range"),
    ("threads 1 --core x", "both '1' and --core"),
    ("threads 1 --executable x", "is for a core file"),
    ("threads 1 --service web", "both '1' and --service"),
    ("threads --service web --locals", "ask one process"),
    ("catch 1", "--on is missing"),
    ("catch --on SEGV --", "no command follows"),
    ("catch --on SEGV 1 -- true", "both '1' and a command"),
    ("ps", "needs --host or --service"),
])
def test_wrong_usage_says_what_to_do(lab, arguments, words):
    assert_refused(lab.run(CLI, *arguments.split()), words, status=2)


def test_samples_text_has_costly_stacks_then_busy_threads_then_sleepers_together(lab):
    clerk = hire(lab, "idle", "idle", "odd", "busy")

    def sampled():
        result = lab.run(CLI, "sample", clerk.name, "-s", 5, "-i", 20)
        assert (result.returncode, result.stderr) == (0, "")
        return re.search(r"Most expensive stacks\n\n.*\n    add_up_figures .*(?s:.*)\nThread \d+ \"busy\": .* user, "
                         r"(?s:.*)\n3 threads used no CPU time: (.*)\n(?s:.*)idle_at_desk", result.stdout)
    assert r'"a\x1b[2J\x0a' in until(sampled, "the idle threads to have settled")[1]


def test_a_terminal_gets_a_progress_bar_that_is_wiped_and_ctrl_c_gets_the_report(lab):
    clerk = hire(lab, "busy")
    terminal, far_end = pty.openpty()
    cli = subprocess.Popen([CLI, "sample", str(clerk.pid), "-s", "100000", "-i", "10"], stdout=subprocess.PIPE,
                           stderr=far_end, text=True, process_group=0, env={**os.environ, **lab.env})
    os.close(far_end)
    try:
        shown = b""
        while b"of 100000 snapshots" not in shown:
            shown += os.read(terminal, 4096)
        os.killpg(cli.pid, signal.SIGINT)
        text = cli.stdout.read()
        with pytest.raises(OSError):
            while True:
                shown += os.read(terminal, 4096)
        assert cli.wait() == 0
    finally:
        cli.kill()
        os.close(terminal)
    assert re.fullmatch(rb"(\r\[[# ]+\] [^\r\n]+)+\r +\r", shown)
    assert "Ended early cancelled" in text and "\r" not in text


def test_threads_groups_equal_stacks_and_escapes_names(lab):
    clerk = hire(lab, "idle", "idle", "odd")

    def listed():
        text = lab.run(CLI, "threads", clerk.pid).stdout
        return re.search(r"\n3 threads: .*: sleeping in pause", text) and text
    text = until(listed, "the threads to sleep")
    assert text.count("idle_at_desk") == 1 and "\x1b" not in text and re.search(r"main .*clerk\.c:\d+", text)
    threads = parsed(lab.run(CLI, "threads", clerk.pid, "--json"))["threads"]
    assert [thread["wait"]["system_call"] for thread in threads[1:]] == ["pause"] * 3
    assert threads[3]["name"] == "a\x1b[2J\n\ufffdb"


def test_a_hundred_thousand_frames_are_printed_unfolded(lab):
    clerk = hire(lab, "deep")
    assert lab.run(CLI, "threads", clerk.pid, "--no-fold").stdout.count(" descend ") == 100000
    assert depth(parsed(lab.run(CLI, "threads", clerk.pid, "--json"))["threads"][1]["frames"]) > 100000


def test_the_inspector_is_the_one_beside_the_cli_else_the_one_on_path(lab):
    clerk = hire(lab)
    alone = shutil.copy(CLI, lab.dir)
    assert_refused(lab.run(alone, "threads", clerk.pid, env={"PATH": "/nowhere"}), "nor one on PATH")
    assert lab.run(alone, "threads", clerk.pid, env={"PATH": str(BIN)}).returncode == 0
    beside = lab.dir / "fleetstack-agent"
    beside.write_text("#!/bin/sh\nexit 7\n")
    beside.chmod(0o755)
    assert_refused(lab.run(alone, "threads", clerk.pid, env={"PATH": str(BIN)}), "exited with 7 before")


def test_an_inspector_that_dies_is_an_error(lab):
    cli = lab.start(CLI, "sample", hire(lab).pid, "-s", 100000)
    os.kill(until(lambda: inspectors_of(cli), "the inspector")[0], signal.SIGKILL)
    assert output_of(cli, 1) == "" and "died of SIGKILL" in cli.log()


def test_catch_prints_an_occurrence_to_a_line_and_keeps_a_commands_output_apart(lab):
    result = lab.run(CLI, "catch", "--on", "SIGUSR1", "--count", 2, "--json", "--", lab.copy("clerk"),
                     input="raise\nraise\n")
    hits = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == 0 and [hit["signal"] for hit in hits] == ["SIGUSR1"] * 2
    assert "main" in names(hits[0]["threads"][0]["frames"]) and f"{hits[0]['pid']}\n" in result.stderr


def test_catch_as_text_says_what_was_caught_and_how_to_resume(lab):
    clerk = hire(lab)
    cli = lab.start(CLI, "catch", "--on", "SIGUSR1", "--hold", clerk.pid)
    await_log(cli, "Waiting")
    clerk.send_line("raise")
    assert re.match(r"Caught +SIGUSR1 (?s:.*)\(caught\)\n", output_of(cli))
    assert f"kill -CONT {clerk.pid}" in cli.log()
    clerk.send_signal(signal.SIGCONT)
    assert clerk.read_line() == str(clerk.pid)


def test_catchs_timeout_is_its_own_and_the_config_files_is_the_calls(lab, fleet):
    config = lab.dir / "config"
    config.write_text(f"timeout = 1m\nserver = {fleet.url}\ntoken-file = {fleet.data}/operator.token\n")
    assert_refused(lab.run(CLI, "catch", "--on", "SEGV", "--timeout", "2d", "--config", config, "--host", "web", 1),
                   "unknown host")
    result = lab.run(CLI, "catch", "--on", "SEGV", "--timeout", "10ms", hire(lab).pid)
    assert result.returncode == 1 and "nothing was caught: the timeout of 10ms" in result.stderr


def test_an_inspector_that_a_watched_shell_starts_is_let_go(lab, fleet):
    clerk = hire(lab)
    shell = lab.start("sh")
    fleet.attach(shell.pid, hz=19)
    shell.send_line(f"exec {CLI} sample {clerk.pid} -s 100000 -i 50")
    (inspector,) = until(lambda: inspectors_of(shell), "the inspector")
    until(lambda: not tracer_of(inspector), "the inspector to be released")
    assert tracer_of(shell.pid) and tell(clerk, "idle")
