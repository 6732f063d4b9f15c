"""Work shared over threads."""

import threading
from itertools import count

from specflow.threads import for_each_in_order


def test_tasks_start_in_order_so_that_the_oldest_never_runs_alone():
    started, consumed, turns = {}, [], count()
    pair = threading.Barrier(2, timeout=20)

    def work(item):
        started[item] = next(turns)
        pair.wait()  # breaks if a worker is ever left without a task
        return item

    for_each_in_order(work, range(40), consumed.append, workers=2, ahead=4)
    assert consumed == list(range(40))
    assert all(abs(turn - item) <= 1 for item, turn in started.items())
