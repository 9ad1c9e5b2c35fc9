"""A real API server on loopback takes the manifest. There is no kubelet, so no pod runs."""

import contextlib
import json
import shutil
import ssl
import urllib.error
import urllib.request

from containers import read_manifest
from harness import free_port, require, until

PATHS = {"Namespace": "/api/v1/namespaces", "ConfigMap": "/api/v1/namespaces/fleetstack/configmaps",
         "DaemonSet": "/apis/apps/v1/namespaces/fleetstack/daemonsets", "Pod": "/api/v1/namespaces/fleetstack/pods"}


class ApiServer:
    def __init__(self, lab):
        require(shutil.which("kube-apiserver") and shutil.which("etcd"), "needs kube-apiserver and etcd")
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        lab.start("etcd", "--data-dir=etcd", f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
                  f"--listen-peer-urls={peers}", "--unsafe-no-fsync")
        assert lab.run("openssl", "genrsa", "-out", "accounts.key", 2048).returncode == 0
        (lab.dir / "tokens").write_text("test,test,1,system:masters\n")
        self.port, self.authority = free_port(), lab.dir / "certificates/apiserver.crt"
        self.process = lab.start(
            "kube-apiserver", f"--etcd-servers={clients}", "--bind-address=127.0.0.1", f"--secure-port={self.port}",
            "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--cert-dir=certificates",
            "--token-auth-file=tokens", "--allow-privileged", "--disable-admission-plugins=ServiceAccount",
            "--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://localhost", "--service-cluster-ip-range=10.0.0.0/24")
        until(self.is_ready, "the API server")

    def is_ready(self):
        assert self.process.poll() is None, self.process.log()
        with contextlib.suppress(OSError):
            return self.call("/readyz")[0] == 200

    def call(self, path, body=None):
        request = urllib.request.Request(f"https://127.0.0.1:{self.port}{path}", body and json.dumps(body).encode(),
                                         {"Authorization": "Bearer test", "Content-Type": "application/json"})
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.authority))
        try:
            answer = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(request)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        return answer.status, answer.headers["Warning"], answer.read().decode()

    def create(self, document):
        return self.call(f"{PATHS[document['kind']]}?fieldValidation=Strict", document)


def test_the_manifest_and_its_pod_are_admitted_without_a_warning(lab):
    server, objects = ApiServer(lab), read_manifest()
    spec = objects["DaemonSet"]["spec"]["template"]["spec"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "agent"}, "spec": spec}
    for document in [*objects.values(), pod]:
        status, warning, text = server.create(document)
        assert (status, warning) == (201, None), text
    status, _, text = server.create({**pod, "spec": {**spec, "hostPid": True}})
    assert status == 400 and "hostPid" in text
