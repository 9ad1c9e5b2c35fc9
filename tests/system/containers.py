"""What containerd, CRI-O and Docker write down about a container, and the cgroups that they make for it."""

import json
import os

import yaml
from harness import ROOT

POD, UID, IMAGE = "shop-7d9f8b6c54-x2k4q", "0b7c1f2e-5d3a-4c8b-9e6f-1a2b3c4d5e6f", "images.example:5000/team/shop:1.9"
IN_POD = {"namespace": "prod", "workload": "shop", "pod": POD, "container_name": "web", "image": IMAGE}


def oci(annotations):
    return {"ociVersion": "1.1.0", "process": {"args": ["shop"], "env": ["PASSWORD=hunter2"], "cwd": "/", "rlimits": [
        {"type": "RLIMIT_CORE", "hard": 2**64 - 1, "soft": 2**64 - 1}]}, "annotations": annotations}


CONTAINERD = "run/containerd/io.containerd.runtime.v2.task/k8s.io/{}/config.json", oci({
    "io.kubernetes.cri.container-type": "container", "io.kubernetes.cri.container-name": "web",
    "io.kubernetes.cri.image-name": IMAGE, "io.kubernetes.cri.sandbox-name": POD,
    "io.kubernetes.cri.sandbox-namespace": "prod", "io.kubernetes.cri.sandbox-uid": UID})
CRIO = "run/containers/storage/overlay-containers/{}/userdata/config.json", oci({
    "io.container.manager": "cri-o", "io.kubernetes.container.name": "web", "io.kubernetes.pod.name": POD,
    "io.kubernetes.pod.namespace": "prod", "io.kubernetes.pod.uid": UID, "io.kubernetes.cri-o.Image": "e" * 64,
    "io.kubernetes.cri-o.ImageName": IMAGE,
    "io.kubernetes.cri.sandbox-namespace": "claimed-by-the-pod"})
DOCKER = "var/lib/docker/containers/{}/config.v2.json", {
    "Name": "/till", "Image": "sha256:" + "e" * 64, "Config": {"Image": IMAGE, "Env": ["A=b"], "Labels": {}}}
SLICE = f"kubepods-burstable-pod{UID.replace('-', '_')}.slice"
BY_SYSTEMD, BY_CGROUPFS = f"kubepods.slice/kubepods-burstable.slice/{SLICE}/", f"kubepods/burstable/pod{UID}/"


class Node:
    """A runtime's record of one container, which an agent finds in a mount namespace of its own."""

    def __init__(self, lab, place, record):
        self.lab, self.id, self.root = lab, os.urandom(32).hex(), lab.new_path("node")
        self.record = self.root / place.format(self.id)
        for folder in self.record.parent, self.root / "run", self.root / "var/lib":
            folder.mkdir(parents=True, exist_ok=True)
        self.record.write_text(json.dumps(record))
        self.entered = ["unshare", "--mount", "sh", "-c",
                        'mount --bind "$0/run" /run && mount --bind "$0/var/lib" /var/lib && exec "$@"', self.root]

    def agent(self, fleet, *arguments):
        return self.lab.start(*self.entered, *fleet.agent_command("--hz", 997, "--flush", "100ms", *arguments))

    def labels(self, others):
        return {"container": self.id[:12], **others}


def read_manifest():
    """The DaemonSet's objects, by their kind."""
    documents = yaml.safe_load_all((ROOT / "deploy/kubernetes/daemonset.yaml").read_text())
    return {document["kind"]: document for document in documents}
