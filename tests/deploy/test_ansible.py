"""ansible-core runs the role inside the guest, under real dpkg and systemd."""

import json
import re
import shlex
import shutil
from importlib.util import cache_from_source
from pathlib import Path

from debian import DebianGuest
from harness import ROOT, TARGETS, until

SERVER, DATA = "tls+tcp://127.0.0.1:7411", "/var/lib/fleetstack/aggregator"


def furnish(root, packages):
    shutil.copytree(ROOT / "deploy/ansible", root / "ansible")
    shutil.copy(TARGETS / "crasher", root / "usr/local/bin")
    for name, path in packages.items():
        shutil.copy(path, root / f"{name}.deb")
    shutil.copytree("/usr/lib/locale/C.utf8", root / "usr/lib/locale/C.utf8")
    # Byte code is in no package's list, and holds only while its source keeps its time.
    for source in root.glob("usr/lib/python3*/**/*.py"):
        original = Path("/", source.relative_to(root))
        code = Path(cache_from_source(original))
        if code.exists() and not source.is_symlink():
            (source.parent / "__pycache__").mkdir(exist_ok=True)
            shutil.copy(code, source.parent / "__pycache__")
            shutil.copystat(original, source)
    for folder in ["etc/apt/apt.conf.d", "var/lib/apt/lists/partial", "var/cache/apt/archives/partial"]:
        (root / folder).mkdir(parents=True, exist_ok=True)


def test_the_role_enrols_a_host_and_then_changes_only_what_differs(lab, packages, dependencies):
    guest = DebianGuest(lab, [["ansible-core"], ["python3-apt"], ["apt"], *dependencies],
                        lambda root: furnish(root, packages))
    guest.port.settimeout(None)  # emulated, one play takes minutes
    guest.sh("dpkg -i /fleetstack.deb /fleetstack-aggregator.deb; systemctl start fleetstack-aggregator")
    guest.await_success(f"test -s {DATA}/agent.token")

    def play(token="agent.token", **variables):
        """The tasks that changed something, and the output."""
        variables |= {"fleetstack_server": SERVER, "fleetstack_token_file": f"{DATA}/{token}", "ansible_become": False,
                      "fleetstack_package_file": "/fleetstack-agent.deb",
                      "ansible_python_interpreter": "/usr/bin/python3"}
        text = guest.run("HOME=/root LC_ALL=C.UTF-8 ansible-playbook -v -i localhost, -c local /ansible/agents.yml "
                         f"-e {shlex.quote(json.dumps(variables))} 2>&1 </dev/null").stdout
        assert max(guest.sh(f"head -n 1 {DATA}/{token}").split(), key=len) not in text
        return re.findall(r"TASK \[fleetstack_agent : (.*)\].*\nchanged", text), text

    def zones():
        return [crash["labels"]["zone"] for row in ask("crashes")["crashes"]
                for crash in [ask(f"crash {row['id']}")["latest"]]]

    def ask(words):
        return json.loads(guest.sh(f"fleetstack {words} --json --server {SERVER} --token-file {DATA}/reader.token"))
    changed, text = play(fleetstack_settings=["label = zone=eu"])
    assert changed == ["Copy the package", "Install the package", "Write the settings", "Enrol the host"], text
    guest.run("crasher checkout")
    assert until(zones, "a crash") == ["eu"]
    changed, text = play(fleetstack_settings=["label = zone=eu"])
    assert not changed and "failed=0" in text, text
    changed, text = play(fleetstack_settings=["label = zone=us"])
    assert changed == ["Write the settings", "Have a running agent read its new settings"], text
    guest.await_success("journalctl -u fleetstack-agent | grep -q reloaded")
    guest.run("crasher divide")
    until(lambda: "us" in zones(), "the new label")
    changed, text = play("reader.token", fleetstack_settings=["label = zone=us"])
    assert not changed and "failed=1" in text and "nothing was changed" in text, text
