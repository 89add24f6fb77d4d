"""The rules of SSM in the strict cloud, seen through boto3."""

import pytest
from botocore.exceptions import ClientError

from hpcplane.providers.aws.pcs.slurm.commands import login_node
from hpcplane.providers.aws.pcs.slurm.programs import SHELL_DOCUMENT, document_name
from tests.providers.aws.pcs.slurm.lab import NEEDS_SLURM


def send(lab, **changes):
    node = login_node(lab.aws, lab.login_group)
    fields = {"InstanceIds": [node.id], "DocumentName": SHELL_DOCUMENT} | changes
    if fields["DocumentName"] == "ours":
        fields["DocumentName"] = document_name(node.cluster_id)
    sent = lab.plane.aws("ssm").send_command(**fields)
    return {"CommandId": sent["Command"]["CommandId"], "InstanceId": node.id}


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"DocumentName": "ours", "Parameters": {"request": ["not base64"]}}, "InvalidParameters"),
        ({"DocumentName": "ours", "Parameters": {"commands": ["true"]}}, "InvalidParameters"),
        ({"DocumentName": "absent"}, "InvalidDocument"),
        ({"Parameters": {"commands": ["echo {{ssm:name}}"]}}, "InvalidParameters"),
        ({"Parameters": {"commands": ["#" * 98_000]}}, "MaxDocumentSizeExceeded"),
        ({"Parameters": {"commands": [":"]}, "InstanceIds": ["i-01234567"]}, "InvalidInstanceId"),
    ],
)
def test_a_bad_command_is_refused(simulated_lab, fields, code):
    with pytest.raises(ClientError, match=rf"\({code}\)"):
        send(simulated_lab, **fields)


def test_a_command_is_unknown_at_first_and_never_runs_on_the_host(simulated_lab, tmp_path):
    ssm = simulated_lab.plane.aws("ssm")
    sent = send(simulated_lab, Parameters={"commands": [f"touch {tmp_path}/ran"]})
    with pytest.raises(ssm.exceptions.InvocationDoesNotExist):
        ssm.get_command_invocation(**sent)
    simulated_lab.plane.now += 2
    assert ssm.get_command_invocation(**sent)["Status"] == "Failed"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("_", [pytest.param("real", marks=NEEDS_SLURM)])
def test_a_real_command_has_its_output_cut_and_cannot_change_the_host(real_lab, tmp_path, _):
    script = f"mkdir -p {tmp_path}; touch {tmp_path}/ran; ip -o link show up >&2; seq 9999"
    sent = send(real_lab, Parameters={"commands": [script, "! test -w /usr"]})
    real_lab.plane.now += 2
    result = real_lab.plane.aws("ssm").get_command_invocation(**sent)
    assert (result["Status"], len(result["StandardOutputContent"])) == ("Success", 24_000)
    assert [line.split()[1] for line in result["StandardErrorContent"].splitlines()] == ["lo:"]
    assert list(tmp_path.iterdir()) == []
