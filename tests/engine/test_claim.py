import pytest

from hpcplane.engine.faults import DeniedError, InDoubtError, NotYetError
from hpcplane.engine.work import CALL_LINGER_SECONDS, Done, Failed, Wait
from tests.engine.fakes import FUNCTION_SECONDS, GRACE_SECONDS, Crash, resource

NET = resource("net", size=1)
LAGS = pytest.mark.parametrize("lag_seconds", [0, GRACE_SECONDS - 1])


def crash_after(engine, verb, *resources):
    engine.cloud.lost_answers[verb].append(Crash())
    engine.begin(*resources)
    with pytest.raises(Crash):
        engine.turn()


@LAGS
def test_retry_after_a_lost_answer_creates_one_object(engine, cloud, lag_seconds):
    cloud.lag_seconds = lag_seconds
    cloud.lost_answers["create"].append(InDoubtError("Timed out."))
    assert engine.apply(NET) == list(cloud.objects)


@LAGS
def test_retry_after_a_crash_creates_one_object(engine, cloud, lag_seconds):
    cloud.lag_seconds = lag_seconds
    crash_after(engine, "create", NET)
    assert engine.finish() == Done()
    assert list(cloud.objects) == [engine.id("net")]


def test_a_new_object_that_reads_miss_is_not_created_again(engine, cloud):
    cloud.lag_seconds = GRACE_SECONDS - 1
    assert engine.apply(NET) == list(cloud.objects)


def test_a_create_that_never_arrived_is_sent_again_after_the_grace_period(engine, cloud):
    start = engine.clock.now
    cloud.errors["create"] = InDoubtError("Timed out.")
    engine.begin(NET)
    engine.turn()
    cloud.errors.clear()
    assert engine.finish() == Done()
    assert cloud.write_times["create", engine.id("net")] >= start + GRACE_SECONDS


def test_a_throttled_create_is_sent_again_at_once(engine, cloud):
    cloud.errors["create"] = NotYetError("Throttled.")
    engine.begin(NET)
    assert isinstance(engine.turn(), Wait)
    cloud.errors.clear()
    engine.turn()
    assert len(cloud.objects) == 1


def test_the_claim_of_a_dead_worker_is_waited_out(engine, cloud):
    (net,) = engine.given(NET)
    start = engine.clock.now
    crash_after(engine, "update", resource("net", size=2))
    engine.apply(resource("net", size=3))
    assert cloud.write_times["update", net] >= start + FUNCTION_SECONDS + CALL_LINGER_SECONDS
    assert cloud.objects[net].properties == {"size": 3}
    assert engine.ledger.records["net"].claim is None


def test_of_two_workers_that_read_the_same_record_only_one_writes(engine, cloud):
    engine.begin(NET)
    first, second = engine.new_run(), engine.new_run()
    engine.turn(first)
    assert "another worker" in engine.turn(second).reason
    assert len(cloud.objects) == 1


def test_a_worker_near_its_deadline_starts_no_write(engine, cloud):
    engine.begin(NET)
    run = engine.new_run()
    engine.clock.now = run.last_start_time + 1
    assert isinstance(engine.turn(run), Wait)
    assert cloud.writes == []


def test_an_object_whose_create_was_never_answered_is_found_and_deleted(engine, cloud):
    cloud.lag_seconds = GRACE_SECONDS - 1
    crash_after(engine, "create", NET)
    engine.apply()
    assert cloud.objects == {}


def test_a_failed_search_does_not_lead_to_a_second_create(engine, cloud):
    crash_after(engine, "create", NET)
    cloud.errors["find"] = DeniedError("Access denied.")
    assert isinstance(engine.finish(), Failed)
    assert len(cloud.objects) == 1


@pytest.mark.parametrize("error", [DeniedError, InDoubtError, NotYetError])
@pytest.mark.parametrize("wanted", [[NET], []], ids=["kept", "removed"])
def test_a_failed_read_is_not_absence(engine, cloud, wanted, error):
    (net,) = engine.given(NET)
    cloud.errors["observe"] = error("No answer.")
    engine.begin(*wanted)
    assert isinstance(engine.turn(out_of_time=True), Failed)
    assert [each.id for each in engine.ledger.records["net"].live()] == [net]
    assert cloud.writes == []
