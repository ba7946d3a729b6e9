"""Takes the records of attempts out of the engine, which no setting does, to show their cost."""

from typing import Any, cast

from scheduler.sdk import Args, Handle, Plugin


class NoRecords(Plugin):
    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        recorder = cast(Any, handle)._engine.recorder
        assert callable(recorder.open)
        recorder.open = lambda decision: None
