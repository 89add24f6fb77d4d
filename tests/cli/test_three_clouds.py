"""One spec makes a Slurm cluster on every cloud."""

import pytest

PLACES = {
    "aws": ("us-east-1", "us-east-1a", "c5.xlarge", "aws ssm start-session"),
    "alibaba": ("cn-hangzhou", "cn-hangzhou-k", "ecs.c7.xlarge", "ssh root@10."),
    "google": ("us-central1", "us-central1-a", "n2-standard-4", "gcloud compute ssh"),
}


@pytest.mark.parametrize("provider", PLACES)
def test_only_provider_region_zone_and_instance_type_differ(hpcplane, plane, provider):
    region, zone, instance_type, way_in = PLACES[provider]
    spec = {
        "provider": provider,
        "region": region,
        "scheduler": {"type": "slurm"},
        "labels": {"team": "physics"},
        "network": {"cidr": "10.0.0.0/16", "zones": [zone]},
        "storage": {"home": {"mounts": [{"path": "/home"}]}},
        "login": {"count": 1},
        "queues": {"cpu": {"instance_types": [instance_type], "max_nodes": 4}},
    }
    plane.succeed("create_cluster", "demo", spec=spec)
    assert (plane.cluster("demo").state, plane.drift("demo").findings) == ("READY", [])
    assert hpcplane("connect", "demo").out.splitlines()[1].startswith(way_in)
    assert "process.queue = 'cpu'" in hpcplane("connect", "demo", "--format", "nextflow").out
