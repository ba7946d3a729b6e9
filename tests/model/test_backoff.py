from scheduler.sdk import exponential_backoff


def test_the_wait_doubles_up_to_the_longest_after_any_number_of_retries():
    waits = [exponential_backoff(retries, 1, 10) for retries in (0, 1, 2, 3, 4, 10**9)]
    assert waits == [1, 2, 4, 8, 10, 10]
