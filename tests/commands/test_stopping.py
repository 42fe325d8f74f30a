import signal
import time
from contextlib import suppress

import pytest

from omop_gram.cli.stopping import stopped_by_sigterm


def test_a_sigterm_that_a_library_swallows_is_repeated_but_not_while_cleaning_up():
    done = []

    def work():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        try:
            for _ in range(1000):
                time.sleep(0.01)
            done.append("work")
        finally:
            time.sleep(0.5)
            done.append("cleaning up")

    with pytest.raises(KeyboardInterrupt), stopped_by_sigterm():
        work()
    assert done == ["cleaning up"]
