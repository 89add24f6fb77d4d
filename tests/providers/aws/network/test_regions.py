from tests.support.plane import Plane


def test_a_region_without_zones_is_refused_by_name():
    request = {"action": "create_cluster", "cluster": "far", "spec": {"region": "cn-north-1"}}
    error = Plane().submit(request).error
    assert (error.reason, error.path) == ("INVALID_REQUEST", "spec.region")
