from hpcplane.model.search import Search
from hpcplane.providers.aws.batch.provider import PROVIDER
from tests.providers.aws.batch.hand_made import HandMade


def search(aws, what, **fields):
    asked = Search(what=what, **fields)
    return [found for found in PROVIDER.search(aws, asked) if asked.admits(found)]


def test_hand_made_queues_are_found_on_every_page_with_their_network(aws, cloud):
    made = HandMade(cloud)
    for name in ("one", "two", "three"):
        made.queue(name)
    cloud.faults.page_size = 1
    (network,) = search(aws, "networks")
    subnets = search(aws, "subnets", network=network.id)
    assert sorted({zone for subnet in subnets for zone in subnet.zones}) == network.zones != []
    queues = search(aws, "clusters", name="t*", network=network.id, zone=network.zones[0])
    assert {(queue.name, queue.status) for queue in queues} == {
        ("two", "VALID"),
        ("three", "VALID"),
    }


def test_job_definitions_are_found_without_their_commands_or_environments(aws, cloud):
    container = {"image": "x", "vcpus": 1, "memory": 128, "command": ["hush"]}
    container["environment"] = [{"name": "KEY", "value": "hush"}]
    batch = cloud.client("batch")
    for _ in range(2):
        batch.register_job_definition(
            jobDefinitionName="j", type="container", containerProperties=container
        )
    batch.deregister_job_definition(jobDefinition="j:1")
    (found,) = search(aws, "job_templates")
    assert (found.name, found.details["revision"], found.details["image"]) == ("j", 2, "x")
    assert "hush" not in found.model_dump_json()


def test_machine_types_say_what_they_have(aws):
    (found,) = search(aws, "machine_types", name="p5.48*")
    assert [found.details[key] for key in ("vcpus", "gpus", "efa_interfaces")] == [192, 8, 32]
    assert search(aws, "machine_types", ids=["p5.48xlarge"], zone=found.zones[0]) == [found]
