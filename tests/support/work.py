"""Work as a count of function calls, which does not vary with the machine as time does."""

import cProfile


def calls_made(action):
    """Runs `action`, and returns how many Python and built-in functions were called."""
    with cProfile.Profile() as profile:
        action()
    return sum(each.callcount for each in profile.getstats())


def growth(prepare, size):
    """How many times the work grows with a tenfold size. `prepare(size)` returns the action."""
    small, large = (calls_made(prepare(each)) for each in (size, 10 * size))
    return large / small
