"""Defines the errors of an evaluation, and the budget that bounds its work."""

NO_OVERLOAD = "no such overload"


class EvaluationError(Exception):
    """An ordinary CEL error, which `|| true` and `&& false` suppress."""


class AbortError(Exception):
    """Ends the evaluation, whatever the rest of the expression says."""


class UnsupportedError(AbortError):
    """Berth cannot tell what kube-scheduler's result would be."""


class TooCostlyError(UnsupportedError):
    def __init__(self) -> None:
        super().__init__("it takes too much work; make it simpler")


class Budget:
    """The steps that an evaluation has left. A step is about a microsecond, paid in advance."""

    __slots__ = ("patterns", "steps")

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.patterns: dict[str, object] = {}
        """The compiled regular expressions that this evaluation has paid for."""

    def pay(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise TooCostlyError
