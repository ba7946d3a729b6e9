import stat
from contextlib import closing

import psutil
import pytest

from scheduler.sandbox import SandboxError, binaries
from scheduler.sandbox.etcd import Etcd
from scheduler.sandbox.processes import Supervisor


@pytest.fixture
def etcd():
    """With no API server, so that nothing else moves the revision."""
    supervisor = Supervisor()
    try:
        yield Etcd(supervisor, binaries.provide(supervisor))
    finally:
        supervisor.close()


def test_only_the_owner_can_reach_it(sandbox):
    sockets = psutil.Process(sandbox.etcd.process.pid).net_connections
    assert sockets("inet") == []
    names = {each.laddr for each in sockets("unix") if each.laddr}
    assert names == {path.name for path in sandbox.directory.iterdir() if path.is_socket()}
    assert len(names) == 2  # for clients and for peers
    assert stat.S_IMODE(sandbox.directory.stat().st_mode) == 0o700


def test_a_folder_too_deep_for_a_socket_s_path_will_do(sandbox, tmp_path, monkeypatch):
    deep = tmp_path / ("deep " * 30)
    deep.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(deep))
    with closing(Supervisor()) as supervisor:
        etcd = Etcd(supervisor, sandbox.binary("etcd").parent)
        assert etcd.advance() + 1 == etcd.advance()
        assert etcd.back_up().is_relative_to(deep)


def test_a_kill_loses_no_write(etcd):
    last = etcd.advance()
    etcd.stop()
    with pytest.raises(SandboxError, match="etcd gave no answer"):
        etcd.advance()
    etcd.start()
    assert etcd.advance() == last + 1


def test_a_restore_takes_the_revision_back(etcd):
    backup = etcd.back_up()
    undone = [etcd.advance() for _ in range(3)]
    etcd.restore(backup)
    assert etcd.advance() == undone[0]


def test_a_backup_that_cannot_be_restored_is_reported(etcd, tmp_path):
    with pytest.raises(SandboxError, match=r"etcdctl failed: .*missing\.db"):
        etcd.restore(tmp_path / "missing.db")


def test_compaction_drops_the_past(etcd):
    past = {"key": "AA==", "revision": etcd.advance()}
    etcd._call("range", past)
    etcd.compact()
    with pytest.raises(SandboxError, match="has been compacted"):
        etcd._call("range", past)
