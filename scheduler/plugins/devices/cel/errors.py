"""The two ways in which an evaluation fails, and the budget that bounds its work."""

NO_OVERLOAD = "no such overload"


class EvaluationError(Exception):
    """An error in CEL's sense: `|| true` and `&& false` outweigh it."""


class AbortError(Exception):
    """Ends the evaluation, whatever the rest of the expression says."""


class UnsupportedError(AbortError):
    """kube-scheduler may have a verdict here, and Berth cannot tell which."""


class TooCostlyError(UnsupportedError):
    def __init__(self) -> None:
        super().__init__("it takes too much work; make it simpler")


class Budget:
    """Steps of work, each about a microsecond. Work is paid for before it is done."""

    __slots__ = ("patterns", "steps")

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.patterns: dict[str, object] = {}
        """The patterns that it has paid for, compiled."""

    def pay(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise TooCostlyError
