"""A real Kubernetes API server takes the manifests, under the restricted profile."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.servers import Server, free_ports, program

DEPLOY = Path(__file__).parent.parent / "deploy"


@pytest.mark.slow
def test_the_api_server_accepts_the_manifests_and_would_refuse_a_privileged_job(tmp_path):
    client, peer, api = free_ports(3)
    storage, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    (tmp_path / "tokens").write_text("test-token,tester,1,system:masters\n")
    subprocess.run([program("openssl"), "genrsa", "-out", tmp_path / "key", "2048"], check=True)

    def kubectl(*arguments, text=None):
        login = [
            f"--server=https://127.0.0.1:{api}",
            "--token=test-token",
            f"--certificate-authority={tmp_path}/apiserver.crt",
        ]
        own = [f"--cache-dir={tmp_path}/cache", "--kubeconfig=/dev/null", "--namespace=default"]
        return subprocess.run(
            [program("kubectl"), *login, *own, *arguments],
            input=text,
            capture_output=True,
            text=True,
        )

    etcd = [
        program("etcd"),
        f"--listen-client-urls={storage}",
        f"--advertise-client-urls={storage}",
    ]
    etcd += [
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    ]
    server = [
        program("kube-apiserver"),
        f"--etcd-servers={storage}",
        f"--secure-port={api}",
        "--cert-dir=.",
    ]
    server += [
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
    ]
    server += [
        "--token-auth-file=tokens",
        "--service-account-issuer=test",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    server += ["--service-account-key-file=key", "--service-account-signing-key-file=key"]
    restrict = (
        "label",
        "namespace",
        "default",
        *(f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")),
    )
    apply = "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-"
    with ExitStack() as stack:
        for command, is_ready in (
            (etcd, lambda: None),
            (server, lambda: kubectl(*restrict).check_returncode()),
        ):
            (each := Server(command, is_ready, cwd=tmp_path)).start()
            stack.callback(each.stop)
        manifests = kubectl("kustomize", DEPLOY).stdout

        accepted = kubectl(*apply, text=manifests)
        refused = kubectl(
            *apply, text=manifests.replace("runAsNonRoot: true", "runAsNonRoot: false")
        )

    assert (accepted.returncode, "cronjob.batch/truerate created" in accepted.stdout) == (
        0,
        True,
    ), accepted.stderr
    assert (refused.returncode, "PodSecurity" in refused.stderr) == (1, True)
