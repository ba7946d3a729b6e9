"""Holds three CPUs of the node `a` for ten minutes, against pods up to the priority 100."""

from scheduler.sdk import CPU, Hold, Plugin, Pod


class Nightly(Plugin):
    def background(self) -> None:
        job = Pod(name="backup", uid="backup", requests={CPU: 3000})
        terms = Hold("the backup", priority=100, until=self.handle.now() + 600)
        self.handle.hold(self, job, "a", terms=terms)
