import retry


def test_the_delay_doubles_up_to_its_cap():
    assert [retry.delay(failures) for failures in (1, 2, 5, 6, 9)] == [0.5, 1, 8, 8, 8]
