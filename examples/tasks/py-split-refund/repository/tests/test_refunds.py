from refunds import split


def test_no_cent_is_lost():
    assert split(100, [500, 500, 500]) == [34, 33, 33]
