"""A real Slurm on loopback: a controller and two nodes, which are both this machine."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from prefdesk.runs.state.folder import read_status
from prefdesk.system.processes import is_held
from support.programs import until

_PATH = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
_PROGRAMS = ("mungekey", "munged", "slurmctld", "slurmd", "sbatch")
_CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock,cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=2
PartitionName=main Nodes=node1 Default=YES State=UP
PartitionName=urgent Nodes=node1 PriorityTier=2 State=UP
PartitionName=both Nodes=node1,node2 State=UP
"""


def _why_unavailable():
    if sys.platform != "linux" or os.geteuid():
        return "starting Slurm takes root, on Linux"
    if not all(shutil.which(name, path=_PATH) for name in _PROGRAMS):
        return "Slurm is not installed: Debian's slurmctld, slurmd, slurm-client and munge"
    return ""


class SlurmCluster:
    def __init__(self, folder):
        self.folder = folder
        self.projects = []
        self.configuration = folder / "slurm.conf"
        self.environment = {"PATH": _PATH, "SLURM_CONF": str(self.configuration)}

    def ask(self, *command, check=True):
        options = {"capture_output": True, "text": True, "timeout": 60, "cwd": self.folder}
        return subprocess.run(command, env=self.environment, check=check, **options).stdout.strip()

    def jobs(self):
        """The ids of those that have not ended."""
        return self.ask("squeue", "--noheader", "--array", "--format=%i").split()

    def cancel_all(self):
        if jobs := self.jobs():
            self.ask("scancel", "--signal=KILL", *(f"{job}.0" for job in jobs), check=False)
            self.ask("scancel", *jobs, check=False)
        until(lambda: not self.jobs())

    def await_workers(self):
        """A worker stays for as long as it cannot learn that its jobs have ended."""
        locks = [project / "runs" / ".worker.lock" for project in self.projects]
        until(lambda: not any(lock.exists() and is_held(lock) for lock in locks))

    @contextmanager
    def daemon(self, *command):
        with (self.folder / f"{command[0]}.log").open("ab") as log:
            process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        try:
            yield
        finally:
            process.terminate()
            process.wait()


def _free_ports(number):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(number)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def running_slurm(folder):
    if why := _why_unavailable():
        pytest.skip(why)
    cluster = SlurmCluster(folder)
    host = socket.gethostname().partition(".")[0]
    text = _CONFIGURATION.format(host=host, folder=folder, ports=_free_ports(3))
    cluster.configuration.write_text(text, encoding="utf-8")
    for name in ("state", "spool-node1", "spool-node2"):
        (folder / name).mkdir()
    cluster.ask("mungekey", "-c", "-k", folder / "key")
    files = {"key-file": "key", "socket": "munge.sock", "pid-file": "m.pid", "seed-file": "seed"}
    options = [f"--{option}={folder / name}" for option, name in files.items()]
    with ExitStack() as stack:
        stack.enter_context(cluster.daemon("munged", "-F", "-f", *options))
        until((folder / "munge.sock").exists, 30)
        stack.enter_context(cluster.daemon("slurmctld", "-D"))
        for node in ("node1", "node2"):
            stack.enter_context(cluster.daemon("slurmd", "-D", "-N", node))
        states = ("sinfo", "--noheader", "--Node", "--partition=both", "--format=%t")
        until(lambda: cluster.ask(*states, check=False).split() == ["idle", "idle"], 60)
        stack.callback(cluster.await_workers)
        stack.callback(cluster.cancel_all)
        yield cluster


def job_of(project, name):
    return until(lambda: status_of(project, name).job)["handle"]["id"]


def status_of(project, name):
    return read_status(project.folder / "runs" / name)


def reaches(project, name, condition):
    """The run's status, once it meets the condition. A run that fails instead fails the test."""

    def reached():
        status = status_of(project, name)
        assert condition(status) or not status.error, status.error
        return condition(status) and status

    return until(reached)
