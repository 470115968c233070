"""A ranking from local files opens no connection, and ONNX Runtime never loads with its telemetry on."""

import json
import os
import subprocess
import sys
import time

import pytest

from toprank import encoder
from toprank.io.files import user_cache

# Python runs this as each process starts. It also stops what it should never see, so that a failure sends nothing.
OBSERVER = """
import os, sys

def record(*words):
    with open(os.environ["OBSERVED"], "a") as log:
        print(*words, file=log)

def observe(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        is_off = os.environ.get("ORT_DISABLE_TELEMETRY") == "1"
        record("telemetry", "off" if is_off else "on")
        if not is_off:
            raise ImportError("Telemetry is on.")
        return
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    record("host", host)
    if host != "127.0.0.1":
        raise PermissionError(host)

sys.addaudithook(observe)
"""


class Observed:
    """The environment of a user who has only run `toprank prefetch`, and what processes did in it."""

    def __init__(self, folder):
        self.home, self.log = folder / "home", folder / "observed.txt"
        self.home.mkdir(parents=True)
        self.log.touch()
        (folder / "sitecustomize.py").write_text(OBSERVER)
        encoder.prefetch()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "HF_", "XDG_"))}
        self.environment = inherited | {
            "HOME": str(self.home),
            "OBSERVED": str(self.log),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
            "TOPRANK_CACHE": str(user_cache()),
        }

    def events(self):
        return set(self.log.read_text().splitlines())

    def telemetry_files(self):
        """The uploader is native code, which the audit hook cannot see. It keeps a device id in such a folder."""
        return list(self.home.rglob("Microsoft"))


@pytest.fixture
def rank(toprank, village, tmp_path):
    def run(*options):
        observed = Observed(tmp_path / "command")
        inputs = [f"--{name}={path}" for name, path in village.inputs.items()]
        done = toprank("damage", "rank", *inputs, "--out", tmp_path / "run", *options, env=observed.environment)
        assert done.returncode == 0, done.stderr
        assert (tmp_path / "run" / "report.html").exists()
        return observed

    return run


def test_a_ranking_from_local_files_opens_no_connection(rank):
    command = rank()
    assert command.events() == {"telemetry off"}
    assert not command.telemetry_files()


def test_a_dask_worker_has_telemetry_off_and_reaches_only_its_cluster(rank, tmp_path):
    cluster, card = Observed(tmp_path / "cluster"), tmp_path / "scheduler.json"
    local = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard", f"--scheduler-file={card}"]
    environment = cluster.environment | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *local], env=environment)
        for role in (["scheduler", "--port=0"], ["worker", "--nthreads=1", "--no-nanny"])
    ]
    try:
        while not (card.exists() and card.read_text().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.1)
        command = rank("--scheduler", json.loads(card.read_text())["address"])
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert cluster.events() == {"telemetry off", "host 127.0.0.1"}
    assert command.events() <= cluster.events()
    assert not cluster.telemetry_files() + command.telemetry_files()
