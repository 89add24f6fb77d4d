import json

import pytest
from botocore.exceptions import EndpointConnectionError

from hpcplane.engine.backoff import ATTEMPTS
from hpcplane.sandbox.cloud.calls import ApiError
from tests.providers.alibaba.ehpc import console as ehpc
from tests.providers.alibaba.lingjun import by_hand as lingjun
from tests.providers.aws.batch import hand_made as batch
from tests.providers.aws.pcs import hand_made as pcs
from tests.providers.google import by_hand as google
from tests.support.plane import ACCOUNT

AWS = "aws", "us-east-1"
ALIBABA = "alibaba", ehpc.REGION


def waiting(plane):
    return lambda seconds=120: setattr(plane, "now", plane.now + seconds)


def on_batch(plane):
    made = batch.HandMade(plane.cloud, waiting(plane))
    made.queue("Nightly")
    needs = [{"type": "VCPU", "value": "1"}, {"type": "MEMORY", "value": "512"}]
    container = {"image": "busybox", "resourceRequirements": needs}
    made.batch.register_job_definition(
        jobDefinitionName="align", type="container", containerProperties=container
    )


def on_pcs(plane):
    made = pcs.HandMade(plane.aws, waiting(plane))
    made.cluster()
    made.wait(720)
    made.group("login", 1, 1)
    made.wait(120)
    group = made.group("Compute", 0, 4)
    made.wait(120)
    made.queue("Normal", group)
    made.wait(60)


def on_ehpc(plane):
    console = ehpc.Console(plane)
    console.tag_manager(console.cluster())
    console.call("ehpc-2018", "CreateJobTemplate", Name="align", CommandLine="./run")


def on_lingjun(plane):
    lingjun.Console(plane).make_cluster()


# The place, how a cluster is made by hand, its name, a machine type, and one of its queues.
THEIRS = {
    "aws-batch": (AWS, on_batch, "Nightly", "c5.large", None),
    "aws-pcs": (AWS, on_pcs, "Theirs", "c5.large", None),
    "alibaba-ehpc": (ALIBABA, on_ehpc, "lab", "ecs.c6.xlarge", "Work.1"),
    "alibaba-lingjun": (ALIBABA, on_lingjun, "Hand Made", lingjun.TYPE, "infer"),
    "google": (("google", google.REGION), google.make_cluster, "lab", "n2-standard-2", "cheap"),
}


def import_id(plane, place, id_, **fields):
    source = {"provider": place[0], "region": place[1], "ids": [id_]}
    return plane.submit({"action": "import_cluster", "cluster": "demo", "source": source, **fields})


@pytest.mark.parametrize("backend", THEIRS)
def test_what_others_made_is_found_and_its_printed_id_imports(hpcplane, plane, backend):
    place, make, name, machine_type, queue = THEIRS[backend]
    make(plane)
    where = "--provider", place[0], "--in", place[1]

    def found(*arguments):
        ran = hpcplane("find", *arguments, *where, "--json")
        assert (ran.code, ran.json["errors"]) == (0, [])
        return ran.json["found"]

    (cluster,) = found("clusters")
    assert (cluster["name"], cluster["backend"].startswith(backend)) == (name, True)
    network, zone = cluster["network"], cluster["zones"][0]
    assert [each["id"] for each in found("networks", "--id", network)] == [network]
    (subnet,) = found("subnets", "--network", network, "--zone", zone)
    assert subnet["details"]
    assert [each["id"] for each in found("machine-types", "--id", machine_type)] == [machine_type]
    has_template = make in (on_batch, on_ehpc)
    assert [each["name"] for each in found("job-templates")] == ["align"] * has_template
    assert not any(made.writes for made in plane.calls if made.function == "query")

    printed = hpcplane("find", "clusters", *where).out.splitlines()[0]
    if queue:
        one = import_id(plane, place, f"{printed}:{queue}", dry_run=True)
        assert one.error is None
    assert import_id(plane, place, printed).error is None
    assert plane.store.cluster("demo").backend == cluster["backend"]


@pytest.fixture
def subnets(plane):
    ec2 = plane.aws("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    plane.now += 60
    ids = [
        ec2.create_subnet(
            VpcId=vpc,
            CidrBlock=f"10.9.{n}.0/24",
            AvailabilityZone=f"us-east-1{'ab'[n % 2]}",
            TagSpecifications=[
                {"ResourceType": "subnet", "Tags": [{"Key": "Name", "Value": f"lab[{n}]"}]}
            ],
        )["Subnet"]["SubnetId"]
        for n in range(7)
    ]
    plane.now += 60
    return vpc, ids


def test_each_filter_narrows_the_results(hpcplane, subnets):
    vpc, ids = subnets
    for filters, wanted in [
        (["--network", vpc], ids),
        (["--network", "vpc-0"], []),
        (["--id", ids[4], "--id", ids[2]], [ids[2], ids[4]]),
        (["--name", "l?b[3*"], [ids[3]]),
        (["--name", "lab[3]"], [ids[3]]),
        (["--name", "lab*", "--zone", "us-east-1b", "--status", "AVAILABLE"], ids[1::2]),
        (["--status", "pending"], []),
        (["--network", vpc, "--region", "eu-west-1"], []),
    ]:
        found = hpcplane("find", "subnets", *filters, "--json").json["found"]
        assert [each["id"] for each in found] == wanted, filters
    assert "10.9.3.0/24" not in hpcplane("find", "subnets").out
    assert "cidr: 10.9.3.0/24" in hpcplane("find", "subnets", "--details").out


def test_more_than_one_answer_holds_comes_in_pages(hpcplane, plane, subnets, monkeypatch, tmp_path):
    monkeypatch.setattr("hpcplane.control.queries.search.PAGE_BYTES", 1000)
    sizes, ask = [], plane.query

    def measured(question):
        answer = ask(question)
        sizes.append(len(json.dumps(answer["result"]["found"])))
        return answer

    plane.query, (vpc, ids), file = measured, subnets, tmp_path / "subnets.json"
    assert "7 results" in hpcplane("find", "subnets", "--network", vpc, "--output", file).out
    assert [each["id"] for each in json.loads(file.read_text())["found"]] == ids
    assert max(sizes) <= 1000 < sum(sizes)


def failing(plane, service, error):
    def intercept(made, proceed):
        if made.service == service:
            raise error
        return proceed()

    plane.interceptors.append(intercept)


FAULTS = {
    "absent": (EndpointConnectionError(endpoint_url="batch"), "may not be offered in us-east-1"),
    "denied": (ApiError("AccessDeniedException", "Not for you", 403), "Allow the call"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_back_end_that_fails_hides_no_others_clusters(hpcplane, plane, fault, tmp_path):
    error, words = FAULTS[fault]
    failing(plane, "batch", error)
    nothing = hpcplane("find", "clusters", "--output", tmp_path / "none.json")
    assert (nothing.code, nothing.out, list(tmp_path.glob("*.json"))) == (1, "", [])
    assert import_id(plane, AWS, "Theirs").error.reason != "NOT_FOUND"

    on_pcs(plane)
    ran = hpcplane("find", "clusters", "--json")
    assert [each["name"] for each in ran.json["found"]] == ["Theirs"]
    assert [each["backend"] for each in ran.json["errors"]] == ["aws-batch"]
    assert (ran.code, "AWS Batch could not be searched" in ran.err) == (1, True)
    alone = hpcplane("find", "clusters", "--json", "--backend", "aws-pcs")
    assert (alone.code, alone.json) == (0, {"found": ran.json["found"], "errors": []})
    assert hpcplane("find", "clusters", "--backend", "alibaba-ehpc").code == 2
    assert words in ran.err
    assert import_id(plane, AWS, ran.json["found"][0]["id"]).error is None


def test_throttling_is_waited_out(hpcplane, plane, subnets):
    refusals = iter(range(5 * ATTEMPTS))

    def throttle(made, proceed):
        if next(refusals, None) is not None:
            raise ApiError("RequestLimitExceeded", "Slow down", 400)
        return proceed()

    plane.interceptors.append(throttle)
    assert len(hpcplane("find", "subnets", "--name", "lab*", "--json").json["found"]) == 7


def test_no_call_goes_to_an_account_or_region_that_the_stack_does_not_allow(hpcplane, plane):
    plane.settings["ALLOWED_REGIONS"] = "us-*"
    assert "AllowedRegions" in hpcplane("find", "networks", "--in", "eu-west-1").err
    assert hpcplane("find", "networks", "--account", "2" * 12).code != 0
    assert plane.calls == []
    assert hpcplane("find", "networks", "--account", ACCOUNT).code == 0


def test_mistakes_get_a_cause(hpcplane, plane, tmp_path):
    for arguments, words in [
        (["cluster"], "Did you mean clusters?"),
        (["clusters", "--provider", "azure"], "provider"),
        (["clusters", "--provider", "google"], "Name the Region"),
        (
            ["clusters", "--provider", "google", "--in", "us-west1", "--account", "1" * 12],
            "account",
        ),
        (["clusters", "--id", "a b"], "ids.0"),
        (["clusters", "--output", tmp_path / "no" / "file"], "cannot be written"),
    ]:
        ran = hpcplane("find", *arguments)
        assert (ran.code, words in ran.err) == (2, True), ran
