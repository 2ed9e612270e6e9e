"""Copies of a checker are started when calls are slow, and not kept for ever."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.processes import wait_for

from sc_core.problems import build_problem
from sc_core.settings.file import load_settings
from selfcorrect.gateway.correcting import values


@pytest.fixture
def pool(config):
    return values.ValuePool(build_problem(load_settings(config)), most=3)


def call(pool, seconds):
    with pool.borrow(lambda: None):
        time.sleep(seconds)


def test_a_queue_of_quick_calls_starts_no_copy(pool, monkeypatch):
    pool.warm()
    monkeypatch.setattr(values, "WAIT_SECONDS", 0.001)
    monkeypatch.setattr(values, "SLOW_CALL_SECONDS", 0.5)
    monkeypatch.setattr(values, "HUNG_SECONDS", 60)
    monkeypatch.setattr(pool, "_build", lambda: started.append(1))
    started = []
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(lambda _: call(pool, 0.002), range(100)))
    assert not started


def test_slow_calls_get_another_copy_whose_process_ends_when_it_is_spare(pool, monkeypatch):
    pool.warm()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: call(pool, 0.15), range(8)))
    wait_for(lambda: pool.size == 3, 60)
    workers = [psutil.Process(each.values[0].worker.process.pid) for each, _ in pool._idle]
    monkeypatch.setattr(values, "IDLE_SECONDS", 0)
    for _ in range(3):
        call(pool, 0)
    assert pool.size == 2 and sum(worker.is_running() for worker in workers) == 2
