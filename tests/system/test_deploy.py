"""The DaemonSet's agent runs as its manifest says, and the Ansible role loads. tests/deploy/ goes further."""

import shutil

import pytest
from containers import BY_SYSTEMD, CONTAINERD, IN_POD, Node, read_manifest
from harness import BIN, ROOT, TARGETS, in_cgroup, require, tracer_of, until

# PID 1 of a node, whose cgroups are the test's own. Only it sees the runtime's records.
NODE = """set -e
pod=$1 crasher=$2; shift 2
umount -R /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
sh -c 'echo $$ >"/sys/fs/cgroup/$0/cgroup.procs"; exec "$1" busy_beside_child' "$pod" "$crasher" <&9 &
"$@" &
wait
"""
# The agent's container: an /etc of its own, with the volumes in it, and nothing of the node's /run.
CONTAINER = """set -e
mount -t tmpfs none /run; mount -t tmpfs none /etc; cp -a "$0"/etc/* /etc; mount -o remount,bind,ro /sys/fs/cgroup
exec "$@"
"""


@pytest.mark.usefixtures("needs_cgroups")
def test_the_daemonsets_agent_labels_a_pods_samples_and_its_crash(lab, fleet):
    objects = read_manifest()
    pod = objects["DaemonSet"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert pod["hostPID"] and container["securityContext"]["privileged"]
    image = lab.new_path("image")
    files = {"config": ("agent.conf", objects["ConfigMap"]["data"]["agent.conf"]),
             "token": ("agent.token", (fleet.data / "agent.token").read_text())}
    for mount in container["volumeMounts"]:
        if mount["name"] in files:
            folder, (name, text) = image / mount["mountPath"][1:], files[mount["name"]]
            folder.mkdir(parents=True)
            (folder / name).write_text(text)
    node = Node(lab, *CONTAINERD)
    cgroup = f"{BY_SYSTEMD}cri-containerd-{node.id}.scope"
    members = lab.cgroup(*cgroup.split("/")) / "cgroup.procs"
    process = lab.start(
        *in_cgroup(lab.cgroup()), "unshare", "--cgroup", "--pid", "--kill-child", "--mount-proc", *node.entered,
        "sh", "-c", f"exec 9<&0; {NODE}", "sh", cgroup, TARGETS / "crasher", "unshare", "--mount", "sh", "-c",
        CONTAINER, image, BIN / "fleetstack-agent",
        *(word.replace("$(NODE_NAME)", "node-1") for word in container["args"]),
        "--server", fleet.url, "--state-dir", lab.new_path("state"), "--flush", "100ms")
    filters = [f"--label={key}={value}" for key, value in IN_POD.items()]
    fleet.await_function("prepare_order", "--host", "node-1", *filters)
    until(lambda: all(map(tracer_of, members.read_text().split())), "the tracer to attach")
    process.send_line()
    assert fleet.only_crash()["latest"]["labels"] == node.labels(IN_POD)


def test_the_ansible_role_loads_and_asks_for_its_variables(lab):
    require(shutil.which("ansible-playbook"), "needs ansible-core; run tests/run")
    result = lab.run("ansible-playbook", "--check", "-i", "localhost,", "-c", "local", "-e", "ansible_become=false",
                     ROOT / "deploy/ansible/agents.yml", env={"LC_ALL": "C.UTF-8"}, input="")
    assert result.returncode == 2 and "Set fleetstack_server and" in result.stdout, result.stdout + result.stderr
