"""Hosts in network namespaces of their own, on a switch that is a relay in user space.

Each host has one TUN device, whose bandwidth `tbf` limits. The relay passes each packet to its host
after a delay. No namespace has any other route, so nothing leaves the machine. It needs root.
"""

import contextlib
import ctypes
import fcntl
import os
import select
import shutil
import struct
import subprocess
import sys
import tempfile
import time
import uuid
from collections import deque
from pathlib import Path

SUBNET = "198.18.0"  # Set aside for benchmarks, by RFC 2544.
MTU = 60_000  # The relay's work is for each packet, and it shares the ranks' processors.

# From sched.h and linux/if_tun.h.
CLONE_NEWNET, TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x40000000, 0x400454CA, 0x1, 0x1000

# Stands in for ssh. A host name of its own tells MPI that it is another machine.
AGENT = """#!/bin/sh
host=$1
shift
exec ip netns exec "{prefix}-${{host##*.}}" unshare --uts sh -c "hostname host${{host##*.}}; $*"
"""


def is_possible():
    tools = all(map(shutil.which, ("ip", "tc", "unshare"))) and Path("/dev/net/tun").exists()
    return tools and subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0


class Network:
    def __init__(self, hosts, folder):
        self.prefix = f"tilestitch-{uuid.uuid4().hex[:8]}"
        self.names = [f"{self.prefix}-{host + 1}" for host in range(hosts)]
        self.agent = Path(folder, "agent")
        self.agent.write_text(AGENT.format(prefix=self.prefix))
        self.agent.chmod(0o755)

    def on(self, host, command):
        subprocess.run(["ip", "netns", "exec", self.names[host], *command.split()], check=True)

    def limit(self, megabits):
        """What each host can send in a second."""
        for host in range(len(self.names)):
            shaping = f"tbf rate {megabits:.0f}mbit burst {2 * MTU} limit {16 << 20}"
            self.on(host, f"tc qdisc replace dev wire root {shaping}")

    def cut(self, host):
        """From now on, its packets are lost without a word."""
        self.on(host, "tc qdisc replace dev wire root pfifo limit 0")

    def start(self, *command, environment, **streams):
        """Starts Open MPI's `mpirun`, with a rank on each host."""
        addresses = ",".join(f"{SUBNET}.{host + 1}" for host in range(len(self.names)))
        variables = {
            "OMPI_MCA_plm_rsh_agent": str(self.agent),
            "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
            "OMPI_MCA_btl": "tcp,self",
            "OMPI_MCA_btl_tcp_if_include": "wire",
            "OMPI_MCA_oob_tcp_if_include": "wire",
        }
        launcher = ["timeout", "--kill-after=10", "400", "mpirun", "--host", addresses]
        line = ["ip", "netns", "exec", self.names[0], *launcher, *map(str, command)]
        return subprocess.Popen(line, env=os.environ | environment | variables, text=True, **streams)


@contextlib.contextmanager
def network(hosts, megabits, delay):
    """`delay` is the seconds that a packet takes one way."""
    with contextlib.ExitStack() as cleanups:
        made = Network(hosts, cleanups.enter_context(tempfile.TemporaryDirectory()))
        for host, name in enumerate(made.names):
            subprocess.run(["ip", "netns", "add", name], check=True)
            cleanups.callback(_remove, name)
            made.on(host, "ip tuntap add wire mode tun")
            made.on(host, f"ip address add {SUBNET}.{host + 1}/24 dev wire")
            made.on(host, f"ip link set wire mtu {MTU} up")
            made.on(host, "ip link set lo up")
        made.limit(megabits)
        line = [sys.executable, __file__, str(delay), *made.names]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        cleanups.enter_context(subprocess.Popen(line, **pipes)).stdout.readline()
        yield made


def _remove(name):
    left = subprocess.run(["ip", "netns", "pids", name], capture_output=True, text=True).stdout
    for process in left.split():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(process), 9)
    subprocess.run(["ip", "netns", "delete", name], check=True)


def _open_wire(name):
    with open(f"/run/netns/{name}") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "setns")
    wire = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(wire, TUNSETIFF, struct.pack("16sH22x", b"wire", IFF_TUN | IFF_NO_PI))
    return wire


def _relay(delay, names):
    """Runs until its standard input is closed."""
    wires, on_the_way = [_open_wire(name) for name in names], deque()
    print("ready", flush=True)
    while True:
        wait = max(on_the_way[0][0] - time.monotonic(), 0) if on_the_way else None
        for source in select.select([sys.stdin, *wires], [], [], wait)[0]:
            if source is sys.stdin:
                return
            packet = os.read(source, MTU)
            if packet[0] >> 4 == 4 and 1 <= packet[19] <= len(wires):  # IPv4, and its destination.
                on_the_way.append((time.monotonic() + delay, wires[packet[19] - 1], packet))
        while on_the_way and on_the_way[0][0] <= time.monotonic():
            os.write(*on_the_way.popleft()[1:])


if __name__ == "__main__":
    _relay(float(sys.argv[1]), sys.argv[2:])
