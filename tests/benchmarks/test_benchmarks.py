"""The benchmarks' load generator, on a real deployment."""

import sys

import pytest

from benchmarks.harness import load, workload


@pytest.mark.skipif(sys.platform != "linux", reason="it uses epoll")
def test_the_load_generator_counts_each_answer_and_every_event_ends_in_its_state(deploy):
    site = deploy(config=workload.source()).up()
    requests = workload.quotes(400)
    forged = workload.signed(workload.body("evt_1", "qt_1", "created"), secret="wrong")
    outcome = load.run(site.port, [*requests, *requests[:40], forged])
    site.settle()

    assert outcome.statuses == {202: 400, 200: 40, 401: 1}
    states = site.sql("SELECT state, count(*) FROM webhook_resources GROUP BY state")
    assert states == [(workload.LAST_STATE, 100)]
