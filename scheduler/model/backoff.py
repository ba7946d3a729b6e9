"""Exponential backoff."""


def exponential_backoff(retries: int, first: float, longest: float) -> float:
    """The seconds to wait: `first`, doubled for each earlier retry, and at most `longest`."""
    return min(first * 2.0 ** min(retries, 64), longest)
