"""Help, man pages and completion, for every command that there is."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from harness import BIN, TARGETS, require, until
from terminal import AGENT, AGGREGATOR, CLI, Terminal, commands, help_of, options_of, server_variables

SHARE = BIN.parent / "share"
EVERYTHING = [[CLI], [AGENT], [AGENT, "core-handler"], [AGENT, "enrol"], [AGGREGATOR],
              *([CLI, name] for name in commands())]


def test_every_help_fits_80_columns_and_has_examples_that_parse(lab):
    assert {"hosts", "alerts", "heap", "login"} <= set(commands())
    for program, *command in EVERYTHING:
        text = help_of(program, *command)
        assert text.startswith("Usage: ") and max(map(len, text.splitlines())) <= 80, text
        examples = re.split(r"\nExamples?:\n", text)[1].replace("\\\n", "").splitlines()
        assert examples
        for example in examples:
            words = shlex.split(re.split(r" [|>] ", example)[0])
            assert words[:1 + len(command)] == [program.name, *command], example
            # With --help the options are checked, and nothing is done.
            words.insert(words.index("--") if "--" in words else len(words), "--help")
            result = lab.run(program, *words[1:])
            assert (result.returncode, result.stderr) == (0, ""), example
    assert lab.run(CLI, "help", "top").stdout == help_of(CLI, "top")


def test_man_shows_every_page_with_all_its_options(lab):
    require(shutil.which("man"), "needs man; run tests/run")
    names = ["-".join([program.name, *command]) for program, *command in EVERYTHING]
    env = {"MANWIDTH": "80", "LC_ALL": "C.UTF-8", "MANOPT": ""}
    assert "--service GLOB" in lab.run("man", "-M", SHARE / "man", "fleetstack", "top", env=env).stdout
    # One run of the formatter that man uses, as man takes long for each page.
    files = [next(SHARE.glob(f"man/man?/{name}.?")) for name in names]
    result = lab.run("groff", "-man", "-ww", "-Kutf8", "-Tutf8", "-rLL=78n", "-P-cbou", *files, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    assert [line for line in result.stdout.splitlines() if len(line) > 80] == []
    pages = result.stdout.split("\nNAME\n")[1:]
    for name, command, page in zip(names, EVERYTHING, pages, strict=True):
        assert page.split()[:2] == [name, "-"]
        assert [option for option in options_of(*command) if not re.search(rf"^ +(-\w, )?{option}\b", page, re.M)] == []
        # With plain quotes and dashes, so that it can be pasted.
        assert help_of(*command).splitlines()[-1] in page
    assert all(f"fleetstack-{name}(1)" in pages[0] for name in commands())


def test_cmake_installs_the_pages_and_the_scripts(lab):
    assert lab.run("cmake", "--install", BIN.parent, "--prefix", lab.dir).returncode == 0
    for path in ["bin/fleetstack", "share/man/man1/fleetstack-top.1", "share/man/man8/fleetstack-agent.8",
                 "share/bash-completion/completions/fleetstack-aggregator", "share/zsh/site-functions/_fleetstack"]:
        assert (lab.dir / path).stat().st_size


def test_every_command_and_option_is_offered(lab):
    def offered(program, *words):
        return [line.split("\t")[0] for line in lab.run(program, "__complete", *words).stdout.splitlines()]
    assert offered(CLI, "") == list(commands())
    for command in EVERYTHING:
        assert offered(*command, "--") == options_of(*command)


# Ctrl-T prints the line as it stands, and Ctrl-U empties it.
SHELLS = {
    "bash": (["bash", "--norc", "--noprofile"],
             f"""for f in {SHARE}/bash-completion/completions/*; do . $f; done; """
             """bind -x '"\\C-t": printf "\\74%s\\76" "$READLINE_LINE"'"""),
    "zsh": (["zsh", "-f"],
            f"""fpath=({SHARE}/zsh/site-functions $fpath); autoload compinit; compinit -D -u; bindkey -e; """
            """show() { printf "\\74\\74%s\\76" "$BUFFER" }; zle -N show; bindkey '^T' show"""),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(lab, fleet, shell):
    require(shutil.which(shell), f"needs {shell}; run tests/run")
    sitter = Path(shutil.copy(shutil.which("cat"), lab.dir / f"t{os.urandom(6).hex()}"))
    for service, host in [("shop:web", "web-17"), ("sh$(touch ran)", "db")]:
        fleet.attach(lab.start(sitter).pid, "--service", service, "--host-name", host)
    fleet.watch(TARGETS / "crasher", "checkout", options=["--host-name", "lab"])
    until(lambda: sum(bool(host["services"]) for host in fleet.query("hosts")["hosts"] if host["online"]) == 2, "both")
    (lab.dir / "notes.token").touch()
    program, setup = SHELLS[shell]
    env = {**server_variables(fleet), "PATH": f"{BIN}:{os.environ['PATH']}", "PS1": "$ ", "INPUTRC": os.devnull}
    with Terminal(lab, *program, width=400, env=env) as terminal:
        def completed(line):
            terminal.output = b""
            terminal.type(f"{line}\t\x14\x15")
            return terminal.expect(r"<(fleetstack[^<>]*)>")[1].rstrip(" /")

        terminal.type(f"{setup}; echo set$((1 + 1))up\n")
        terminal.expect(r"set2up.*\$ ")
        for typed, rest in [
            ("fleetstack exce", "ptions"),
            ("fleetstack help basel", "ine"),
            ("fleetstack --timeout 5s crashes --che", "ck"),
            ("fleetstack top --since yest", "erday"),
            ("fleetstack top --since '2026-03-01 14:05' --host=w", "eb-17"),
            ("fleetstack top --service sh", "op:web"),
            ("fleetstack top --service shop:", "web"),
            ("fleetstack top --token-file not", "es.token"),
            ("fleetstack top --token-file=not", "es.token"),
            ("fleetstack crash ", fleet.crashes()[0]["id"]),
            ("fleetstack heap wh", "y"),
            (f"fleetstack heap why {sitter.name[:-1]}", sitter.name[-1]),
            ("fleetstack catch --on SIGSEGV -- fleetstack-agg", "regator"),
            ("fleetstack-agent --sampler pt", "race"),
            ("fleetstack-agent core-handler sta", "tus"),
            ("fleetstack-aggregator --data-dir da", fleet.data.name[2:]),
        ]:
            assert completed(typed) == typed + rest
        fleet.kill()
        assert completed("fleetstack top --service sh") == "fleetstack top --service sh"
        assert b"cannot reach" not in terminal.output

        terminal.type(f"unset -f _fleetstack; source <(fleetstack completion {shell}); echo aga$((1 + 1))in\n")
        terminal.expect(r"aga2in.*\$ ")
        assert completed("fleetstack unm") == "fleetstack unmute"
    assert not (lab.dir / "ran").exists()


@pytest.mark.parametrize("program", [AGENT, AGGREGATOR], ids=lambda program: program.name)
def test_the_example_config_has_every_key_and_its_defaults_are_valid(lab, program):
    text = (SHARE / f"doc/{program.name}/examples/{program.name}.conf").read_text()
    assert max(map(len, text.splitlines())) <= 80
    keys = dict(re.findall(r"^#([a-z-]+) = (.*)", text, re.M))
    config = lab.dir / "config"
    for option in set(options_of(program)) - {f"--{key}" for key in keys}:
        config.write_text(f"{option[2:]} = 1\n")
        assert "only on the command line" in lab.run(program, "--config", config, "--check-config").stderr
    config.write_text(re.sub(r"^#(?=[a-z-]+ = (\d|auto$|\w+://))", "", text, flags=re.M))
    assert config.read_text() != text and lab.run(program, "--config", config, "--check-config").returncode == 0
