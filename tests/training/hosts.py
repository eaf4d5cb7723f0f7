"""Hosts that are network namespaces on one bridge, with no way out to a real network."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.runs import start

_HOLD = ["sh", "-c", "echo made && exec cat"]  # lives until its stdin is closed


class Hosts(ExitStack):
    def make(self, count):
        if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
            pytest.skip("needs unshare, nsenter and ip")
        try:
            self._switch = self._namespace(["unshare", "--map-root-user", "--net"])
            self._ip(self._switch, "link add switch up type bridge")
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"needs the right to make a network namespace with a bridge: {error}")
        self._hosts = [self._host(number) for number in range(count)]
        return self

    def launch(self, number, count, logs, words):
        """Paddle's launcher, with one rank, on one of the first `count` hosts."""
        launcher = [
            *_inside(self._hosts[number]),
            sys.executable,
            "-m",
            "paddle.distributed.launch",
        ]
        launcher += ["--master", f"{_address(0)}:8090", "--nnodes", str(count)]
        launcher += ["--host", _address(number), "--rank", str(number), "--nproc_per_node", "1"]
        launcher += ["--log_dir", str(logs / f"host{number}")]
        process = start(words, launcher, POD_IP=_address(number), GLOO_SOCKET_IFNAME="eth0")
        self.callback(kill_with_children, process)
        return process

    def plug(self, number, is_in):
        self._ip(self._switch, f"link set port{number} {'up' if is_in else 'down'}")

    def sent_bytes(self, number):
        (link,) = json.loads(self._ip(self._hosts[number], "-json -stats link show eth0"))
        return link["stats64"]["tx"]["bytes"]

    def _host(self, number):
        host = self._namespace([*_inside(self._switch), "unshare", "--net"])
        self._ip(self._switch, f"link add port{number} type veth peer name eth0 netns {host}")
        self._ip(self._switch, f"link set port{number} master switch up")
        self._ip(host, f"address add {_address(number)}/24 dev eth0")
        for link in ("lo", "eth0"):
            self._ip(host, f"link set {link} up")
        return host

    def _namespace(self, maker):
        holder = subprocess.Popen([*maker, *_HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not self.enter_context(holder).stdout.readline():
            raise OSError("unshare was refused")
        return holder.pid

    def _ip(self, namespace, words):
        command = [*_inside(namespace), "ip", *words.split()]
        return subprocess.run(command, check=True, capture_output=True).stdout


def kill_with_children(process):
    if process.poll() is None:
        for each in (*psutil.Process(process.pid).children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


def _inside(namespace):
    return ["nsenter", "--target", str(namespace), "--user", "--net", "--preserve-credentials"]


def _address(number):
    return f"192.0.2.{number + 1}"
