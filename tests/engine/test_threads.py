"""Work shared over threads."""

import threading
from itertools import count

from threadpoolctl import threadpool_info, threadpool_limits

from specflow.threads import for_each_in_order, parallel_map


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


def test_overlapping_maps_give_blas_its_threads_back():
    inside, first_done = threading.Event(), threading.Event()

    def outlast(item):
        inside.set()
        first_done.wait(20)

    second = threading.Thread(target=parallel_map, args=(outlast, range(2), 2))

    def start_second(item):
        if item:
            second.start()
            inside.wait(20)

    with threadpool_limits(3):
        before = threadpool_info()
        parallel_map(start_second, range(2), 2)
        first_done.set()
        second.join()
        assert threadpool_info() == before
