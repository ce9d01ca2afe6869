"""Other machines, on the loopback interface: a real sshd, and a real Ray cluster."""

import contextlib
import os
import secrets
import shlex
import signal
import socket
import subprocess
from pathlib import Path
from unittest import mock

from support import eventually, processes_with

SSHD = Path("/usr/sbin/sshd")
# Ray then listens on the loopback interface alone, and neither asks for this machine's address nor reports its use.
RAY_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # or the other tests would starve its workers
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def kill_all(mark, number=signal.SIGKILL):
    for pid in processes_with(mark):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class SshHost:
    """Its sessions have a cache of their own, and `mark` in their environment."""

    def __init__(self, folder):
        self.folder, self.port, self.mark = folder, free_port(), f"SSH_HOST={folder}"
        self.cache = folder / "cache/kernelopt/files"
        for name in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        (folder / "known").write_text(f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"SetEnv {self.mark} XDG_CACHE_HOME={folder}/cache CUDA_VISIBLE_DEVICES= HOST_TOKEN=theirs\n"
        )

    def __enter__(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self._server = subprocess.Popen([SSHD, "-D", "-f", self.folder / "sshd_config"])
        eventually(lambda: is_listening(self.port))
        return self

    def __exit__(self, *_):
        self._server.terminate()
        self._server.wait()
        kill_all(self.mark)

    def command(self, *words, key="user"):
        options = [f"-oUserKnownHostsFile={self.folder}/known", "-oIdentitiesOnly=yes", f"-i{self.folder / key}"]
        return shlex.join(["ssh", "-Fnone", f"-p{self.port}", *options, "127.0.0.1", *map(str, words)])


class RayCluster:
    """A head with no GPU, and nodes that each tell Ray of one. Each has a cache of its own."""

    def __init__(self, folder):
        self.folder = folder

    def __enter__(self):
        from ray.cluster_utils import Cluster

        self._cluster = Cluster(shutdown_at_exit=False)
        # Even with no dashboard and no usage statistics, that process asks cloud providers' metadata addresses.
        with mock.patch("ray._private.node.Node.start_api_server"):
            self.start("head", gpus=0, include_dashboard=False)
        self.address = self._cluster.address
        return self

    def __exit__(self, *_):
        self._cluster.shutdown()
        kill_all(f"RAY_TEST_NODE={self.folder}")

    def mark(self, name):
        return f"RAY_TEST_NODE={self.folder / name}"

    def start(self, name, gpus=1, **more):
        with mock.patch.dict(os.environ, RAY_TEST_NODE=str(self.folder / name), XDG_CACHE_HOME=str(self.folder / name)):
            del os.environ["CUDA_VISIBLE_DEVICES"]
            self._cluster.add_node(num_cpus=0, num_gpus=gpus, **more)

    def kill(self, name):
        """As when its power is cut."""
        kill_all(self.mark(name))
