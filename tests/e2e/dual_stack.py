"""Gives the lab's new pods an IPv6 address beside their IPv4 one."""

import json
import subprocess
import time
from contextlib import contextmanager

import lab
import operator_pod

LAB = lab.LAB_DIR.name


def inside(namespace, command):
    subprocess.check_call(["ip", "netns", "exec", namespace, *command.split()])


def route(number):
    node = f"{LAB}-n{number}"
    inside(node, "sysctl -qw net.ipv6.conf.all.forwarding=1 net.ipv6.conf.default.accept_dad=0")
    inside(node, f"ip address replace fd00:200::1{number}/64 dev eth0 nodad")
    inside(node, "ip -6 route replace default via fd00:200::1")
    inside(LAB, f"ip route replace fd00:244:{number}::/64 via fd00:200::1{number}")


def with_ipv6(text, number):
    network = json.loads(text)
    addresses = network["plugins"][0]["ipam"]
    addresses["ranges"] = [[{"subnet": addresses.pop("subnet")}], [{"subnet": f"fd00:244:{number}::/64"}]]
    addresses["routes"].append({"dst": "::/0"})
    return json.dumps(network)


@contextmanager
def enabled():
    files = {path: path.read_text() for path in sorted(lab.LAB_DIR.glob("n*/cni/10-lab.conflist"))}
    inside(LAB, "sysctl -qw net.ipv6.conf.all.forwarding=1")
    inside(LAB, "ip address replace fd00:200::1/64 dev nodes nodad")
    try:
        with operator_pod.stopped():
            for number, (path, text) in enumerate(files.items(), 1):
                route(number)
                path.write_text(with_ipv6(text, number))
            time.sleep(2)  # containerd does not say when it has read them
        yield
    finally:
        for path, text in files.items():
            path.write_text(text)
