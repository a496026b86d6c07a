import time

BASE_DELAY_SECONDS = 0.5
MAX_DELAY_SECONDS = 8


def delay(failures):
    return BASE_DELAY_SECONDS * 2 ** (failures - 1)


def call(operation, tries, sleep=time.sleep):
    for number in range(1, tries + 1):
        try:
            return operation()
        except ConnectionError:
            sleep(delay(number))
            if number == tries:
                raise
    raise ValueError("tries must be at least 1")
