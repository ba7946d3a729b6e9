"""The real kube-scheduler, and its log as a stream of records."""

import json
import os
import queue
import re
import threading
from collections import deque
from contextlib import contextmanager

_PATIENCE = 60

# These change when things are done, and nothing that is decided: a failed pod is never tried a
# second time, and its victims have been deleted by the time that its failure is reported.
_GATES = "SchedulerPopFromBackoffQ=false,SchedulerAsyncPreemption=false"
_BACKOFF = {"podInitialBackoffSeconds": 3600, "podMaxBackoffSeconds": 3600}

# -v=10 would also log the body of every request.
_VERBOSITY = "schedule_one=10,assume_cache=10,eventhandlers=4,binder=4,preemption=5,server=3"

_RECORD = re.compile(r'[IWE]\d{4} [^\]]*\] "(?P<message>[^"]*)"(?P<fields>.*)')
_FIELD = re.compile(r' (\w+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))')


class Log:
    """Read from a pipe, so that a reader wakes as soon as there is a line."""

    def __init__(self, pipe):
        self._lines = queue.SimpleQueue()
        self._recent = deque(maxlen=20)
        threading.Thread(target=self._pump, args=[pipe], daemon=True).start()

    def __iter__(self):
        return self

    def __next__(self):
        """The next record's message and fields. Only strings and numbers are read exactly."""
        while True:
            try:
                line = self._lines.get(timeout=_PATIENCE)
            except queue.Empty:
                line = None
            assert line, f"kube-scheduler fell silent after:\n{''.join(self._recent)}"
            self._recent.append(line)
            if record := _RECORD.match(line):
                fields = _FIELD.findall(record["fields"])
                return record["message"], {key: quoted or bare for key, quoted, bare in fields}

    def _pump(self, pipe):
        with pipe.open(errors="replace") as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(None)


@contextmanager
def kube_scheduler(sandbox, config):
    """Runs it for the length of the block, and gives its log."""
    connection = {"kubeconfig": str(sandbox.kubeconfig), "qps": 5000, "burst": 5000}
    ours = {"clientConnection": connection, "leaderElection": {"leaderElect": False}, **_BACKOFF}
    path, pipe = sandbox.directory / "oracle.json", sandbox.directory / "oracle.pipe"
    path.write_text(json.dumps(config | ours))
    os.mkfifo(pipe)
    argv = [
        *("sh", "-c", 'exec "$@" >"$0" 2>&1', pipe),
        sandbox.binary("kube-scheduler"),
        f"--config={path}",
        "--secure-port=0",
        f"--feature-gates={_GATES}",
        *(f"--feature-gates={gate}=true" for gate in sandbox.feature_gates),
        f"--vmodule={_VERBOSITY}",
    ]
    process = sandbox.run("kube-scheduler", argv)
    try:
        yield Log(pipe)
    finally:
        process.kill()
        pipe.unlink()
