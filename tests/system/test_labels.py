"""A process's service, release and labels come from its FLEETSTACK_* variables, its unit and its container."""

import pytest
import subject_php
from containers import BY_CGROUPFS, BY_SYSTEMD, CONTAINERD, CRIO, DOCKER, IMAGE, IN_POD, Node
from harness import TARGETS, Nginx, children_of, in_cgroup, tracer_of, until

CRASHER = TARGETS / "crasher"
OWN = {"FLEETSTACK_SERVICE": "shop", "FLEETSTACK_RELEASE": "4.2", "FLEETSTACK_LABEL_ZONE": "eu=1"}
AS_OWN = ["env", *(f"{name}={value}" for name, value in OWN.items())]
OURS = ("--service", "shop", "--release", "4.2", "--label", "zone=eu=1")


def names_of(fleet):
    crash = fleet.only_crash()["latest"]
    return crash["service"], crash["release"], crash["labels"]


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_samples_memory_and_crashes_have_the_names_of_the_program_that_runs_now(lab, fleet, sampler):
    target = lab.start("sh", "-c", 'read line; exec "$@"', "sh", *AS_OWN, CRASHER, "busy_beside_child",
                       env={"FLEETSTACK_SERVICE": "launcher"})
    fleet.attach(target.pid, "--sampler", sampler)
    target.send_line()
    for function in ["prepare_order", "serve_others"]:
        fleet.await_function(function, *OURS)
    until(lambda: fleet.query("memory", *OURS)["processes"], "its memory")
    target.send_line()
    assert names_of(fleet) == ("shop", "4.2", {"zone": "eu=1"})
    assert "prepare_order" not in fleet.functions("--service", "launcher")


def test_what_the_operator_sets_wins(fleet):
    fleet.watch(*AS_OWN, "FLEETSTACK_LABEL_tier=web", CRASHER, "checkout",
                options=("--service", "mail", "--release", "1", "--label", "zone=us"))
    assert names_of(fleet) == ("mail", "1", {"zone": "us", "tier": "web"})


@pytest.mark.parametrize("length, operators, kept", [(1, 0, 16), (255, 0, 3), (1, 60, 4)])
def test_labels_are_bounded_and_a_bad_one_spoils_nothing(fleet, length, operators, kept):
    bad = ["SERVICE=" + "s" * 256, "RELEASE=\udcff", "LABEL_=x", "LABEL_a b=x", "LABEL_empty=",
           "LABEL_long=" + "v" * 256, "LABEL_" + "k" * 64 + "=x", "LABEL_bytes=\udcff", "SERVICES=x", "LABELS_x=y"]
    good = [f"LABEL_n{number:02}={'v' * length}" for number in range(40)]
    fleet.watch("env", *(f"FLEETSTACK_{text}" for text in bad + good), CRASHER, "checkout",
                options=[f"--label=o{number}=x" for number in range(operators)])
    service, release, labels = names_of(fleet)
    assert (service, len(release)) == ("crasher", 12)
    assert [key for key in labels if key[0] != "o"] == [f"n{number:02}" for number in range(kept)]


@pytest.mark.usefixtures("needs_nginx")
def test_nginx_keeps_its_names_though_it_overwrites_its_environment(lab, fleet):
    nginx = Nginx(lab, prefix=AS_OWN)
    for pid in nginx.workers():
        until(lambda: b"FLEETSTACK" not in open(f"/proc/{pid}/environ", "rb").read(), "a worker's title")
    fleet.agent("--pid", nginx.process.pid)
    nginx.await_traced()
    until(lambda: len(fleet.query("memory", *OURS)["processes"]) == 3, "the master and its workers")
    nginx.get("crash")
    assert names_of(fleet) == ("shop", "4.2", {"zone": "eu=1"})


def test_so_does_php_fpm(lab, fleet):
    lab.env.update(OWN)
    master, _ = subject_php.serve(lab)
    (worker,) = children_of(master.pid)
    fleet.agent("--pid", worker, env={name: "" for name in OWN})
    assert [row["pid"] for row in until(lambda: fleet.query("memory", *OURS)["processes"], "its memory")] == [worker]


@pytest.mark.usefixtures("needs_cgroups")
@pytest.mark.parametrize("runtime, cgroup, service, labels", [
    (CONTAINERD, BY_SYSTEMD + "cri-containerd-{}.scope", "shop/web", IN_POD),
    (CONTAINERD, BY_CGROUPFS + "{}", "shop/web", IN_POD),
    (CRIO, BY_SYSTEMD + "crio-{}.scope/container", "shop/web", IN_POD),
    (CRIO, BY_CGROUPFS + "crio-{}", "shop/web", IN_POD),
    (DOCKER, "system.slice/docker-{}.scope", "till", {"container_name": "till", "image": IMAGE}),
], ids=["containerd-systemd", "containerd-cgroupfs", "crio-systemd", "crio-cgroupfs", "docker"])
def test_a_container_has_the_names_that_its_runtime_wrote_down(lab, fleet, runtime, cgroup, service, labels):
    node = Node(lab, *runtime)
    target = lab.start(*in_cgroup(lab.cgroup(*cgroup.format(node.id).split("/"))), "env",
                       "FLEETSTACK_LABEL_IMAGE=another", CRASHER, "busy_beside_child")
    node.agent(fleet, "--cgroup", lab.cgroup())
    filters = [f"--label={key}={value}" for key, value in node.labels(labels).items()]
    fleet.await_function("prepare_order", "--service", service, "--release", "1.9", *filters)
    until(lambda: tracer_of(target.pid), "the tracer to attach")
    target.send_line()
    assert names_of(fleet) == (service, "1.9", node.labels(labels))


@pytest.mark.usefixtures("needs_cgroups")
@pytest.mark.parametrize("damage", ["", '{"annotations": {"io.kub',
                                    '{"annotations": {"io.kubernetes.cri.sandbox-name": 1}}'],
                         ids=["empty", "torn", "mistyped"])
def test_a_damaged_record_leaves_the_containers_id(lab, fleet, damage):
    node = Node(lab, *CONTAINERD)
    node.record.write_text(damage)
    node.agent(fleet, "--", "sh", "-c", '"$@"; read -r line', "sh", *in_cgroup(lab.cgroup(node.id)), CRASHER,
               "checkout")
    assert names_of(fleet)[::2] == ("crasher", node.labels({}))


@pytest.mark.usefixtures("needs_cgroups")
def test_a_crash_is_named_though_the_runtime_removes_its_record_at_once(lab, fleet):
    node = Node(lab, *CONTAINERD)
    node.agent(fleet, "--", "sh", "-c", '"$@"; rm "$0"; read -r line', node.record, *in_cgroup(lab.cgroup(node.id)),
               "env", "FLEETSTACK_SERVICE=shop", CRASHER, "checkout")
    assert names_of(fleet) == ("shop", "1.9", node.labels(IN_POD))
