from urllib.parse import quote

import boto3
import pytest

pytestmark = [pytest.mark.sandbox, pytest.mark.xdist_group("end_to_end")]

PASSWORD = "R00t&pass-w0rd"


def test_a_password_reaches_e_hpc_and_no_history_log_or_item(site):
    secrets = boto3.client("secretsmanager", endpoint_url=site.sandbox.cloud_endpoint)
    secrets.create_secret(Name="hpcplane/ehpc-root", SecretString=PASSWORD)
    spec = {"provider": "alibaba", "region": "cn-hangzhou", "network": {"internet": "none"}}
    spec |= {"queues": {"cpu": {}}, "alibaba": {"ehpc": {"password_secret": "hpcplane/ehpc-root"}}}
    request = {"idempotency_key": "ehpc-1", "cluster": "ehpc", "action": "create_cluster"}
    outputs = site.succeed(request | {"spec": spec}).result["outputs"]
    assert outputs["queues"]["cpu"]["id"] == f"{outputs['cluster_id']}:cpu"

    table = boto3.client("dynamodb", endpoint_url=site.sandbox.control_endpoint)
    groups = (group["logGroupName"] for group in site.logs.describe_log_groups()["logGroups"])
    executions = (each["executionArn"] for each in site.executions("provision"))
    for kept in (
        everything(table, "scan", TableName=site.outputs["TableName"]),
        "".join(everything(site.logs, "filter_log_events", logGroupName=name) for name in groups),
        "".join(
            everything(site.machines, "get_execution_history", executionArn=e) for e in executions
        ),
    ):
        assert "ehpc-1" in kept
        for secret in (PASSWORD, quote(PASSWORD), "key-secret-", "security-token-"):
            assert secret not in kept


def everything(client, operation, **parameters):
    return repr(list(client.get_paginator(operation).paginate(**parameters)))
