import pytest

pytestmark = [pytest.mark.sandbox, pytest.mark.xdist_group("end_to_end")]

PLACE = {"provider": "google", "region": "us-central1"}


def test_a_function_federates_and_its_sdk_reaches_google_over_http(site):
    def plan(key, **request):
        return site.run({"idempotency_key": key, "cluster": "google", "dry_run": True, **request})

    created = plan("google-1", action="create_cluster", spec={**PLACE, "queues": {"cpu": {}}})
    assert "queues.cpu.partition" in [change["address"] for change in created.result["changes"]]
    imported = plan("google-2", action="import_cluster", source={**PLACE, "ids": ["none"]})
    assert imported.error.reason == "NOT_FOUND"
