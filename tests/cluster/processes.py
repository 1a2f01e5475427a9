"""Starting, watching and ending real processes."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

import psutil

from depthscene.runs.folder import Run
from depthscene.storage import home

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
PATIENCE_S = 480
# Many short rounds, each with a checkpoint, leave seconds in which to interrupt the run.
LONG_RUN = ["method.epochs=40", "validation.refit=true", "checkpoints.interval_s=0"]


class Process(subprocess.Popen):
    """A process in a group of its own. Leaving its block ends all that it started."""

    def __init__(self, *words, env=None, cwd=ROOT):
        self.log = TemporaryFile()  # noqa: SIM115
        changed = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | (env or {})
        environment = {name: value for name, value in changed.items() if value is not None}
        super().__init__(
            [str(word) for word in words],
            env=environment,
            cwd=cwd,
            stdout=self.log,
            stderr=self.log,
            start_new_session=True,
            # A shell's background jobs ignore Ctrl-C, and so would their children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.itself, self.seen = psutil.Process(self.pid), set()

    @property
    def output(self):
        return os.pread(self.log.fileno(), 1 << 24, 0).decode()

    def finish(self, status=0):
        assert self.wait(PATIENCE_S) == status, self.output
        return self.output

    def until(self, condition):
        """Wait for something that this process should bring about."""

        def met():
            ended = self.poll() is not None
            result = condition()
            assert result or not ended, self.output
            return result

        return until(met)

    def family(self):
        """This process and all that it has started, with orphans that were seen before."""
        with suppress(psutil.Error):
            self.seen.update([self.itself, *self.itself.children(recursive=True)])
        return set(alive(self.seen))

    def __exit__(self, *_):
        for process in self.family():
            with suppress(psutil.Error):
                process.kill()
        self.wait()
        self.log.close()


def depthscene(*words, **options):
    return Process(sys.executable, "-m", "depthscene", *words, **options)


def until(condition, seconds=PATIENCE_S):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def alive(processes):
    def is_alive(process):
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


def titled(processes, text):
    def has_title(process):
        with suppress(psutil.Error):
            return text in "".join(process.cmdline()[:1])

    return list(filter(has_title, alive(processes)))


def listening_addresses(processes):
    addresses = set()
    for process in processes:
        with suppress(psutil.Error):
            connections = process.net_connections("inet")
            addresses |= {c.laddr for c in connections if c.status == psutil.CONN_LISTEN}
    return addresses


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def run_named(name):
    return Run(home() / "runs" / name)


def rounds_done(run):
    return len(run.history())


def mlflow_runs(run):
    from depthscene.tracking import Store

    store = Store.configured()
    client = store.client()
    return client.search_runs([store.experiment_id(client)], f"run_name = '{run.name}'")


@contextmanager
def within(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start < seconds
