import pytest
import retry


def refuse():
    raise ConnectionError


def test_waits_are_capped_and_none_follows_the_last_try():
    waits = []
    with pytest.raises(ConnectionError):
        retry.call(refuse, 8, waits.append)
    assert waits == [0.5, 1, 2, 4, 8, 8, 8]


def test_other_errors_are_not_retried():
    waits = []
    with pytest.raises(ZeroDivisionError):
        retry.call(lambda: 1 / 0, 3, waits.append)
    assert waits == []
