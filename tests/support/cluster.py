"""A real Dask scheduler and workers, started with Dask's own commands, on loopback or in namespaces."""

import json
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from support.repos import wait_until

BIN = Path(sys.executable).parent
TOOLS = Path(__file__).parents[2] / ".tools"
_NO_DASHBOARD = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Host(NamedTuple):
    ip: str = "127.0.0.1"
    enter: tuple[str, ...] = ()
    """The start of a command that runs there."""

    def without(self, folder):
        """The same host, where that folder is empty, as it would be on another machine."""
        script = 'mount -t tmpfs none "$0" && exec "$@"'
        return self._replace(enter=(*self.enter, "unshare", "--mount", "sh", "-c", script, str(folder)))


class Worker(NamedTuple):
    process: subprocess.Popen
    home: Path
    log: Path

    @property
    def folder(self):
        return self.home / ".local/state/abreast/worker"


class Cluster:
    """Each of its processes has a home of its own, and nothing of the test's environment but `env`."""

    def __init__(self, root, env=None, tls=None):
        self.root, self.env, self._tls = root, env or {}, tls
        self.workers, self._processes = {}, []
        root.mkdir(parents=True, exist_ok=True)

    def start(self, *names, slots=2):
        self.start_scheduler()
        self.start_workers(*names, slots=slots)
        return self

    def start_scheduler(self, host=Host(), port=0):  # noqa: B008
        (file := self.root / "scheduler.json").unlink(missing_ok=True)
        options = ("--host", host.ip, "--port", str(port), "--scheduler-file", str(file))
        protocol = ("--protocol", "tls") if self._tls else ()
        self.scheduler = self._start("scheduler", host, {}, "scheduler", *options, *protocol).process
        self.address = json.loads(wait_until(lambda: file.exists() and file.read_text()))["address"]

    def start_workers(self, *names, slots=2, hosts=None, env=None, options=()):
        for name in names:
            host = (hosts or {}).get(name, Host())
            own = (
                "--host",
                host.ip,
                "--nthreads",
                str(slots),
                "--no-nanny",
                "--memory-limit",
                "0",
                *options,
            )
            variables = {"WORKER": name, **(env or {})}
            self.workers[name] = self._start(name, host, variables, "worker", self.address, *own)
        for name in names:
            wait_until(lambda log=self.workers[name].log: "Registered to" in log.read_text())

    def kill(self, process):
        process.send_signal(signal.SIGKILL)
        process.wait()

    def close(self):
        for process in self._processes:
            self.kill(process)

    def _start(self, name, host, variables, *arguments):
        (home := self.root / name).mkdir(exist_ok=True)
        env = {
            "HOME": str(home),
            "PATH": os.pathsep.join(
                [str(BIN), str(TOOLS / "bubblewrap"), str(TOOLS / "git-lfs"), os.defpath]
            ),
            "GIT_CONFIG_NOSYSTEM": "1",
            "DASK_TEMPORARY_DIRECTORY": str(home),
            # These cost an idle process a tenth of a core.
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
            "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
            **(self._tls.variables(arguments[0]) if self._tls else {}),
            **self.env,
            **variables,
        }
        with (log := self.root / f"{name}.log").open("w") as file:
            command = [*host.enter, BIN / "dask", *arguments, *_NO_DASHBOARD]
            process = subprocess.Popen(
                command, cwd=home, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        self._processes.append(process)
        return Worker(process, home, log)


class Certificates:
    """An authority, and one certificate that it has signed, made as docs/cluster.md says."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        for command in (
            f"req -x509 {key} -days 30 -subj /CN=authority -keyout ca.key -out ca.pem"
            " -addext keyUsage=keyCertSign",
            f"req -x509 {key} -days 30 -subj /CN=member -keyout member.key -out member.pem"
            " -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE",
        ):
            subprocess.run(["openssl", *command.split()], cwd=folder, capture_output=True, check=True)

    def variables(self, role):
        start = "DASK_DISTRIBUTED__COMM__TLS__"
        return {
            "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
            f"{start}CA_FILE": str(self.folder / "ca.pem"),
            f"{start}{role.upper()}__CERT": str(self.folder / "member.pem"),
            f"{start}{role.upper()}__KEY": str(self.folder / "member.key"),
        }


class Network:
    """Namespaces on one bridge, which is in a namespace too. None has a route out."""

    def __init__(self, *names):
        self._prefix, self.hosts, self._made = f"abreast-{secrets.token_hex(3)}-", {}, []
        try:
            self._add("hub")
            self._ip("hub", "link add bridge0 type bridge")
            self._ip("hub", "link set bridge0 up")
            for number, name in enumerate(names, 1):
                self._add(name)
                self._ip("hub", f"link add to-{name} type veth peer name eth0 netns {self._prefix}{name}")
                self._ip("hub", f"link set to-{name} master bridge0 up")
                self._ip(name, f"address add 10.77.0.{number}/24 dev eth0")
                self._ip(name, "link set eth0 up")
                self.hosts[name] = Host(
                    f"10.77.0.{number}", ("nsenter", f"--net=/run/netns/{self._prefix}{name}")
                )
        except BaseException:
            self.close()
            raise

    def cut(self, name):
        """Its packets vanish, and nobody is told."""
        self._ip("hub", f"link set to-{name} nomaster")

    def mend(self, name):
        self._ip("hub", f"link set to-{name} master bridge0")

    def close(self):
        for namespace in self._made:
            subprocess.run(["ip", "netns", "delete", namespace], check=True)

    def _add(self, name):
        made = subprocess.run(["ip", "netns", "add", self._prefix + name], capture_output=True, text=True)
        assert not made.returncode, f"These tests need root and iproute2: {made.stderr}"
        self._made.append(self._prefix + name)
        self._ip(name, "link set lo up")

    def _ip(self, name, command):
        subprocess.run(["ip", "-n", self._prefix + name, *command.split()], check=True)
