"""The core handler captures every death on the host, and takes nothing from what was there before."""

import base64

from guest import STATE
from harness import depth, names, until
from wiretap import opened

INSTALL = "fleetstack-agent core-handler install"
OVERFLOW = "stack-overflow in parse_expression, parse_term, parse_factor"
# Notes its arguments, whether it has the pidfd and can still see the process, and keeps the core.
PREVIOUS = """cat >/bin/previous <<'END'
#!/bin/sh
[ -e /proc/self/fd/3 ] && pidfd=pidfd
cat >/work/piped.core
for word in "$@" $pidfd "$(readlink /proc/$1/exe)"; do echo "$word"; done >/work/arguments.tmp
mv /work/arguments.tmp /work/arguments
END
chmod +x /bin/previous"""


def test_installing_says_what_it_sets_and_removing_restores_it(guest):
    guest.sh("sysctl -qw kernel.core_pattern=/work/core.%e kernel.core_pipe_limit=3")
    before = guest.sysctls()
    assert guest.run("fleetstack-agent core-handler status").returncode == 3
    said = guest.sh(INSTALL)
    installed = guest.sysctls()
    assert installed[0].startswith("|/bin/fleetstack-agent ") and installed[1:] == ["1024", "2"]
    assert all(f"Set {name}" in said for name in ["kernel.core_pattern", "kernel.core_pipe_limit", "fs.suid_dumpable"])
    assert "/work/core.%e" in guest.sh("fleetstack-agent core-handler status")

    # As a boot does, and then an upgrade.
    guest.sh("sysctl -qw kernel.core_pattern=core kernel.core_pipe_limit=0; sysctl -qp /etc/sysctl.d/*")
    assert guest.sysctls() == installed
    guest.sh(INSTALL)
    assert "Restored" in guest.sh("fleetstack-agent core-handler remove")
    assert guest.sysctls() == before and guest.sh("find /etc/sysctl.d /etc/fleetstack -type f") == ""
    assert "was not installed" in guest.sh("fleetstack-agent core-handler remove")


def test_a_pattern_that_was_set_since_is_reported_and_left(guest):
    guest.sh(f"{INSTALL}; sysctl -qw 'kernel.core_pattern=|/bin/other'")
    status = guest.run("fleetstack-agent core-handler status")
    assert status.returncode == 3 and "replaced" in status.stdout
    assert "Left kernel.core_pattern" in guest.sh("fleetstack-agent core-handler remove")
    assert guest.sysctls() == ["|/bin/other", "0", "0"]


def test_an_installation_that_cannot_work_changes_nothing(guest):
    before, deep = guest.sysctls(), "/work/" + "d" * 80
    guest.sh(f"mkdir {deep}; cp /bin/fleetstack-agent {deep}")
    for command, cause in [(f"{deep}/{INSTALL}", "longer than the kernel allows"),
                           (f"{INSTALL} --state-dir /work", "others than root may write"),
                           (f"su nobody -c '{INSTALL}'", "run this as root")]:
        result = guest.run(command)
        assert result.returncode == 1 and cause in result.stderr
        assert guest.sysctls() == before and guest.run("ls /etc/fleetstack/*").returncode


def test_every_kind_of_death_is_kept_until_an_agent_comes(guest, fleet):
    deaths = {"crasher checkout": "segfault in write_price", "crasher divide": "arithmetic in divide",
              "crasher run_garbage": "illegal-instruction in run_garbage",
              "crasher read_past_file": "bus-error in read_past_file", "crasher call_hook": "segfault in call_hook",
              "crasher-static reject_refund": "abort in reject_refund", "crasher free_twice": "abort in free_twice",
              "crasher call_forbidden": "bad-system-call in call_forbidden",
              "crasher overflow_in_thread 0": OVERFLOW, "crasher-32 restock": "segfault in write_stock",
              "thrower uncaught": "unhandled-exception shop::OutOfStock in shop::reserve",
              "thrower-32 uncaught_in_thread": "unhandled-exception std::out_of_range in shop::look_up"}
    guest.sh(INSTALL)
    statuses = guest.sh("ulimit -s 1024; " + "".join(f"{command} 2>/dev/null; echo $?;" for command in deaths))
    assert all(int(status) > 128 for status in statuses.split())
    guest.sh("sh -c 'kill -QUIT $$'; sh -c 'kill -TERM $$'; crasher survive")
    fleet.drain()
    latest = fleet.latest()
    assert sorted(latest) == sorted(deaths.values())
    assert all(crash["method"] == "core" and crash["threads"][0]["complete"] for crash in latest.values())
    assert "Assertion `zero' failed" in latest["abort in reject_refund"]["message"]
    assert latest[deaths["thrower uncaught"]]["exception"]["message"] == "item 7"
    assert latest["segfault in write_stock"]["fault_address"] == "0x0"
    assert "eip" in latest["segfault in write_stock"]["registers"]
    assert depth(latest[OVERFLOW]["threads"][0]["frames"]) > 60000


def test_a_handler_that_passes_a_fault_on_hides_nothing_here_either(guest, fleet):
    bugs = {"checkout": "segfault in write_price", "call_hook": "segfault in call_hook", "overflow 0": OVERFLOW}
    commands = [f"{program} handled {way} {bug}" for program in ["crasher", "crasher-32"]
                for way in ["raise", "raise-later", "abort"] for bug in bugs]
    guest.sh(INSTALL)
    fleet.agent("--all --hz 1")
    commands += ["crasher overflow_with_handler 0", "crasher abort_on_alarm", "crasher abort_after_recovery"]
    guest.run("ulimit -s 256;" + ";".join(commands))
    fleet.await_crashes(len(commands))
    assert {title: count for title, count in fleet.counts().items() if not title.startswith("abort")} == {
        **{title: 6 for title in bugs.values()}, OVERFLOW: 7}
    assert [crash["count"] for crash in fleet.crashes() if crash["kind"] == "abort"] == [1, 1]


def test_a_container_is_named_from_its_own_files_and_its_threads_by_our_ids(guest, fleet):
    container = "c0ffee" + "0" * 58
    guest.sh(f"""{INSTALL}; mkdir -p /work/image/bin /sys/fs/cgroup/docker-{container}.scope
                 cp /bin/crasher-static /work/image/bin/burner""")
    guest.run(f"""echo $$ >/sys/fs/cgroup/docker-{container}.scope/cgroup.procs
                  unshare -m -p -f chroot /work/image /bin/burner among_threads idle""")
    guest.sh("rm -r /work/image")
    fleet.drain()
    (crash,) = [crash for crash in fleet.latest().values() if crash["program"] == "burner"]
    assert crash["labels"] == {"container": container[:12]} and crash["pid"] > 1
    threads = {thread["name"]: thread for thread in crash["threads"]}
    assert list(threads)[0] == "doomed" and threads["burner"]["tid"] == crash["pid"]
    for name, function in [("doomed", "write_price"), ("idle", "idle_worker"), ("busy", "busy_worker")]:
        assert function in names(threads[name]["frames"]) and threads[name]["tid"] > crash["pid"]


def test_only_root_can_reach_the_socket_for_handlers(guest, fleet):
    guest.sh(INSTALL)
    fleet.agent("--all --hz 1")
    assert guest.await_success(f"stat -c '%F %u %a' {STATE}/handover") == "socket 0 600"


def test_privileged_processes_are_covered_and_their_memory_stays_with_root(guest, fleet):
    guest.sh(f"""{PREVIOUS}; sysctl -qw 'kernel.core_pattern=|/bin/previous %P'; {INSTALL}
                 cp /bin/crasher /work/privileged; chmod u+s /work/privileged; touch /work/log; chmod 666 /work/log""")
    guest.run("crasher as_nobody complain checkout 2>/work/log")
    guest.run("su nobody -c 'exec /work/privileged complain restock 2>/work/log'")
    fleet.drain()
    latest = fleet.latest()
    worker, privileged = latest["segfault in write_price"], latest["segfault in write_stock"]
    assert not worker.get("registers") and worker["stderr"] and "withheld" in worker["notes"][0]
    assert not privileged.get("registers") and not privileged.get("stderr")
    # Before the installation neither would have dumped.
    assert guest.run("ls /work/piped.core").returncode


def test_the_previous_handler_gets_its_arguments_and_the_same_core(guest, fleet):
    guest.sh(f"""{PREVIOUS}; cp /bin/crasher '/work/a b'
                 sysctl -qw 'kernel.core_pattern=|/bin/previous %P s=%s %e %E 100%% %h %u %F'
                 sysctl -qw kernel.core_pipe_limit=4""")

    def crash():
        guest.run("rm -f /work/arguments; '/work/a b' among_threads idle")
        arguments = guest.await_success("cat /work/arguments").splitlines()
        return arguments[1:], guest.sh("head -c 4 /work/piped.core | tail -c 3; wc -c </work/piped.core")
    without = crash()
    assert without[0][:4] == ["s=11", "doomed", "!work!a b", "100%"] and without[0][-1] == "/work/a b"
    guest.sh(INSTALL)
    assert crash() == without
    fleet.drain()
    assert fleet.counts() == {"segfault in write_price": 1}


def test_a_previous_handler_that_is_gone_or_hangs_costs_no_report(guest, fleet):
    guest.sh(f"sysctl -qw 'kernel.core_pattern=|/bin/stuck' kernel.core_pipe_limit=4; rm -f /bin/stuck; {INSTALL}")
    fleet.agent("--all --hz 1")
    assert guest.run("crasher checkout").returncode == 139
    guest.sh("printf '#!/bin/sh\\necho $$ >/work/stuck; exec sleep 999' >/bin/stuck; chmod +x /bin/stuck")
    guest.start("crasher restock")
    assert len(fleet.await_crashes(2)) == 2
    guest.await_success("kill $(cat /work/stuck)")


def test_core_files_are_written_as_the_kernel_wrote_them(guest):
    def crash_in_each_way():
        guest.run("""cd /work; rm -rf files; mkdir -m 777 files; cd files; mkdir -m 755 closed; mkdir -m 777 linked
            echo precious >precious; ln -s ../precious linked/crasher.11; cp /bin/crasher-static inside
            ulimit -c unlimited; su nobody -c 'crasher checkout'; crasher reject_order; crasher as_nobody divide
            (cd closed; su nobody -c 'crasher checkout'); (cd linked; crasher checkout); chroot . /inside checkout
            sh -c 'exec crasher quit'; (ulimit -c 0; crasher run_garbage)""")
        guest.await_success("! ps -o args | grep -q '[c]ore-handler run'")
        return guest.sh("cd /work/files; cat precious; find . -name '*.[0-9]*' | sort | xargs stat -c '%n %u %a %F %s'")
    guest.sh("sysctl -qw kernel.core_pattern=%e.%s")
    without = crash_in_each_way()
    assert [line.split()[:2] for line in without.splitlines()] == [
        ["precious"], ["./crasher.11", "65534"], ["./crasher.3", "0"], ["./crasher.6", "0"], ["./inside.11", "0"],
        ["./linked/crasher.11", "0"]]
    guest.sh(INSTALL)
    assert crash_in_each_way() == without
    guest.run("cd /work; ulimit -c 64; crasher checkout")
    assert 0 < int(guest.sh("du -k /work/crasher.11").split()[0]) <= 64


def test_a_privileged_core_file_is_roots_alone(guest):
    guest.sh(f"sysctl -qw kernel.core_pattern=/work/%e.%u fs.suid_dumpable=2; {INSTALL}")
    guest.run("ulimit -c unlimited; crasher as_nobody checkout")
    assert guest.sh("stat -c '%u %a' /work/crasher.65534") == "0 600"


def test_nothing_of_a_process_that_reuses_the_pid_enters_the_report(guest, fleet):
    guest.sh(f"""{INSTALL}; mkfifo /work/gate
                 printf '#!/bin/sh\\necho $3 >/work/held; read -r _ </work/gate; exec fleetstack-agent "$@"' >/bin/late
                 chmod +x /bin/late; sed -i 's,/bin/fleetstack-agent,/bin/late,' /etc/sysctl.d/*
                 sysctl -qp /etc/sysctl.d/*; sysctl -qw kernel.core_pipe_limit=0""")
    pid = guest.start("crasher checkout")
    assert guest.await_success("grep P /work/held") == f"P{pid}"
    guest.await_success(f"kill -9 {pid}; ! test -e /proc/{pid}")
    until(lambda: guest.sh(f"""echo {pid - 1} >/proc/sys/kernel/ns_last_pid
                               setsid burner split >/dev/null & echo $! | tee -a /tmp/started""") == str(pid),
          "the PID to be reused")
    guest.sh("echo >/work/gate")
    fleet.drain()
    (crash,) = fleet.latest().values()
    assert (crash["program"], crash["kind"], crash["modules"]) == ("crasher", "segfault", [])
    assert "killed before" in crash["notes"][0]


def test_a_crash_that_both_methods_see_counts_once(guest, fleet):
    guest.sh(INSTALL)
    guest.run(fleet.agent_words("--crashes trace -- crasher children 30"))
    guest.run(fleet.agent_words("-- unshare -p -f sh -c 'crasher restock; :'", state="/work/other"))
    fleet.drain()
    fleet.drain("/work/other")
    assert fleet.counts() == {"segfault in write_price": 30, "segfault in write_stock": 1}


def test_auto_traces_only_what_the_handler_does_not_cover(guest, fleet):
    def traced(pid):
        return guest.sh(f"grep TracerPid /proc/{pid}/status").split()[1] != "0"
    plain, worker = guest.start("burner split"), guest.start("crasher as_nobody wait")
    guest.await_success(f"grep -q '^Uid:.65534' /proc/{worker}/status")
    fleet.agent("--match burner --match crasher --hz 1")
    until(lambda: traced(plain) and traced(worker), "both to be traced")
    guest.sh(INSTALL)
    until(lambda: not traced(plain) and list(fleet.methods("burner")) == ["core"], "the handler to take over")
    # It dropped its privileges before the installation, so it would dump no core.
    assert traced(worker) and list(fleet.methods("crasher")) == ["trace"]
    assert any("OOM" in words for words in fleet.methods("burner")["core"])
    secretive = guest.start("su nobody -c 'exec crasher forbid_dumps wait'")
    until(lambda: traced(secretive), "a process that forbids dumps to be traced")
    guest.sh(f"cp /bin/fleetstack-agent /work; /work/{INSTALL}; rm /work/fleetstack-agent")
    until(lambda: traced(plain), "tracing to resume, as the handler's program is gone")


def test_auto_still_traces_a_runtime_whose_deaths_dump_no_core(guest, fleet):
    guest.sh(f"{INSTALL}; mkfifo /work/cue")
    pid = guest.start("sh -c 'exec unwinder wait <>/work/cue'")
    fleet.agent("--match unwinder --hz 1")
    guest.await_success(f"grep -qs perf_event /proc/$(awk '/TracerPid/ {{ print $2 }}' /proc/{pid}/status)/maps")
    guest.run("echo >/work/cue; aborter index")
    fleet.await_crashes(2)
    latest = fleet.latest()
    assert {title: crash["method"] for title, crash in latest.items()} == {
        "panic in bugs::close_books": "trace", "panic in bugs::Cart::item": "core"}
    assert latest["panic in bugs::Cart::item"]["message"].endswith("the len is 2 but the index is 5")


def test_the_operators_names_apply_to_the_selected_even_while_the_agent_is_down(guest, fleet):
    guest.sh(INSTALL)
    agent = fleet.agent("--match crasher --service shop --release 7 --host-name web-1 --label zone=eu")
    guest.run("crasher checkout; crasher-static restock")
    fleet.await_crashes(2)
    guest.sh(f"kill -9 {agent}")
    guest.run("crasher divide")
    fleet.drain()
    found = {title: (crash["host"], crash["service"], crash["labels"]) for title, crash in fleet.latest().items()}
    assert found == {"segfault in write_price": ("web-1", "shop", {"zone": "eu"}),
                     "arithmetic in divide": ("web-1", "shop", {"zone": "eu"}),
                     "segfault in write_stock": ("web-1", "crasher-static", {"zone": "eu"})}


def test_a_processs_own_names_and_the_rules_to_redact_by_hold_while_the_agent_is_down(guest, fleet):
    named = "FLEETSTACK_SERVICE=shop FLEETSTACK_LABEL_ZONE=eu FLEETSTACK_SERVER=MARKER"

    def crash(mode):
        guest.run(f"(echo 'x://ada:MARKER@db pin MARKER' >&2; {named} exec crasher {mode} MARKER) 2>/work/log")
        guest.await_success("! ps -o args | grep -q '[c]ore-handler run'")
    guest.sh(INSTALL)
    agent = fleet.agent("--match crasher --redact 'pin .*'")
    crash("checkout")
    fleet.await_crashes(1)
    guest.stop(agent)
    crash("divide")
    stored = opened(base64.b64decode(guest.sh(f"cat {STATE}/inbox/* {STATE}/storms/* | base64")))
    assert b"divide" in stored and b"MARKER" not in stored
    guest.sh(f": >{STATE}/filing-settings")
    crash("restock")
    fleet.drain()
    found = {title: (crash["service"], crash["labels"], *crash["stderr"]) for title, crash in fleet.latest().items()}
    assert found == {"segfault in write_price": ("shop", {"zone": "eu"}, "x://ada:[redacted]@db [redacted]"),
                     "arithmetic in divide": ("shop", {"zone": "eu"}, "x://ada:[redacted]@db [redacted]"),
                     "segfault in write_stock": ("shop", {"zone": "eu"}, "[redacted]")}


def test_a_storm_while_the_agent_is_down_is_counted_in_little_space(guest, fleet):
    guest.sh(INSTALL)
    guest.run("crasher-static children 25; crasher restock; crasher-static children 25")
    guest.await_success("! ps -o args | grep -q '[c]ore-handler run'")
    assert len(guest.sh(f"ls {STATE}/inbox").split()) == 10 + 1
    fleet.drain()
    assert fleet.counts() == {"segfault in write_price": 50, "segfault in write_stock": 1}


def test_handlers_that_wait_share_a_bound_on_their_memory(guest, fleet):
    def shared_memory():
        return int(guest.sh("grep Shmem: /proc/meminfo").split()[1]) << 10
    guest.sh(f"{INSTALL}; mkdir {STATE}/inbox; mkfifo /work/gate")
    guest.start(f"flock {STATE}/inbox sh -c 'touch /work/held; cat /work/gate'")
    guest.await_success("test -e /work/held")
    before = shared_memory()
    guest.run("ulimit -s 4096; for i in $(seq 12); do crasher overflow 0; done")
    assert 20 << 20 < shared_memory() - before < 32 << 20
    guest.sh("echo >/work/gate")
    fleet.drain()
    assert fleet.counts() == {OVERFLOW: 12}


def test_the_last_lines_come_from_the_journal(guest, fleet):
    guest.sh(f"{INSTALL}; mkdir -p /run/systemd/journal")
    guest.start("systemd-journald", "/work/journald.log")
    guest.await_success("echo other | systemd-cat && journalctl -o cat | grep -q other")
    guest.run("systemd-cat crasher complain checkout")
    fleet.drain()
    assert fleet.latest()["segfault in write_price"]["stderr"] == [f"complaint {n}" for n in range(981, 1001)]
