import pytest
from refunds import split


def test_spare_cents_follow_the_largest_remainders():
    assert split(10, [100, 200, 400]) == [1, 3, 6]
    assert split(1, [0, 5, 5]) == [0, 1, 0]


def test_large_amounts_stay_exact():
    payments = [10**17 + 1, 10**17 + 3]
    assert split(sum(payments), payments) == payments


def test_more_than_was_paid_is_still_refused():
    with pytest.raises(ValueError):
        split(11, [10])
