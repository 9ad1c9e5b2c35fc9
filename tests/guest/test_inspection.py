"""What only a machine of our own can show of an inspection: Yama, and kernel threads."""

import json

import pytest

SAMPLE = "fleetstack sample {} -s 2 -i 10 --json"


@pytest.fixture
def yama(guest):
    """Scope 3 cannot be left again, so the guest is only shown that number."""
    yield lambda scope: guest.sh(f"sysctl -qw kernel.yama.ptrace_scope={scope}")
    guest.run("umount /proc/sys/kernel/yama/ptrace_scope; sysctl -qw kernel.yama.ptrace_scope=0")


def test_yama_is_named_with_its_scope_and_root_passes(guest, yama):
    guest.start("su nobody -c 'exec burner split'")
    pid = guest.await_success("pidof burner")
    as_nobody = f"su nobody -c '{SAMPLE.format(pid)}'"
    yama(0)
    assert json.loads(guest.sh(as_nobody))["samples"] == 2
    for scope in [1, 2]:
        yama(scope)
        result = guest.run(as_nobody)
        assert result.returncode == 1 and f"Yama's ptrace_scope is {scope}" in result.stderr
        assert "fix: run it with sudo, or 'sysctl kernel.yama.ptrace_scope=0'" in result.stderr
        assert json.loads(guest.sh(SAMPLE.format(pid)))["samples"] == 2
    guest.sh("echo 3 >/work/scope; mount --bind /work/scope /proc/sys/kernel/yama/ptrace_scope")
    assert "nobody may trace" in guest.run(as_nobody).stderr


def test_a_kernel_thread_is_named(guest):
    result = guest.run(SAMPLE.format(2))
    assert result.returncode == 1 and "process 2 is a kernel thread" in result.stderr


def test_how_a_process_ended_is_known_though_its_parent_was_quicker(guest):
    """Debian 12's kernel keeps no status for a pidfd."""
    guest.start("sh -c 'burner split; :'")
    pid = guest.await_success("pidof burner")
    cli = guest.start(f"fleetstack sample {pid} -s 1000 -i 100 --json", "/work/report")
    inspector = guest.await_success("pidof fleetstack-agent | tr ' ' '\\n' | sort -n | head -1 | grep .")
    guest.await_success(f"grep -q '^7 [^ ]* 0x2 ' /proc/{inspector}/syscall")
    guest.sh(f"kill -STOP {inspector}; kill -TERM {pid}")
    guest.await_success(f"! test -e /proc/{pid}")
    guest.sh(f"kill -CONT {inspector}")
    guest.await_success(f"! grep -qs '^State:.[^Z]' /proc/{cli}/status")
    assert "killed by SIGTERM" in json.loads(guest.sh("cat /work/report"))["end"]
