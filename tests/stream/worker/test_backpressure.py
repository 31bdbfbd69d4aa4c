from fraudline.stream.worker.backpressure import MAX_BATCH_BYTES, MAX_BATCH_RECORDS, MAX_UNCOMMITTED_BATCHES
from fraudline.stream.worker.batches import BatchResults


def make_results(alert_count=0, weight=1):
    return BatchResults(None, {}, weight=weight, records=[("alerts", b"", None, 0, None)] * alert_count)


def test_wait_until_published_waits_for_alerts_but_not_for_metrics(limiter):
    metrics_only, alerting = make_results(), make_results(alert_count=2)
    is_published = []
    for results in (metrics_only, alerting):
        limiter.mark_fetched()
        assert not limiter.wait_until_published(0)
        limiter.mark_scored(results)
        is_published.append(limiter.wait_until_published(0))
    assert is_published == [True, False]
    metrics_only.merge(alerting)
    limiter.release_results(metrics_only)
    assert limiter.wait_until_published(0)
    assert limiter.wait_until_empty(0)


def test_capacity_is_bounded_by_unscored_batches_and_by_uncommitted_weight(limiter):
    for expected_capacity in (True, False):
        limiter.mark_fetched()
        assert limiter.wait_for_capacity(0) == expected_capacity
    light, heavy = make_results(), make_results(weight=MAX_BATCH_RECORDS * MAX_UNCOMMITTED_BATCHES)
    limiter.mark_scored(light)
    assert limiter.wait_for_capacity(0)
    limiter.mark_scored(heavy)
    assert not limiter.wait_for_capacity(0)
    limiter.release_results(heavy)
    assert limiter.wait_for_capacity(0)


def test_capacity_is_bounded_by_the_bytes_of_uncommitted_records(limiter):
    results = BatchResults(None, {}, records=[("dead-letters", bytes(MAX_BATCH_BYTES), None, 0, None)] * 3)
    limiter.mark_fetched()
    limiter.mark_scored(results)
    assert not limiter.wait_for_capacity(0)
    limiter.release_results(results)
    assert limiter.wait_until_empty(0)


def test_batch_limit_shrinks_while_commits_fail_and_then_recovers(limiter):
    for did_commit, expected_limit in ((False, 2), (True, MAX_BATCH_RECORDS)):
        for _ in range(20):
            limiter.update_batch_limit(did_commit=did_commit)
        assert limiter.batch_limit == expected_limit
        assert limiter.batch_byte_limit == MAX_BATCH_BYTES * expected_limit // MAX_BATCH_RECORDS
