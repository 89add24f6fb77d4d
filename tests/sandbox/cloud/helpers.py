"""A strict cloud on a hand-moved clock, with short ways to make the usual resources."""

import base64
import json
from contextlib import contextmanager

import pytest
from botocore.exceptions import ClientError
from botocore.validate import ParamValidator

from hpcplane.sandbox.cloud import StrictCloud

TRUST = json.dumps(
    {
        "Statement": {
            "Effect": "Allow",
            "Principal": {"Service": "ec2.amazonaws.com"},
            "Action": "sts:AssumeRole",
        }
    }
)
MIME = 'Content-Type: multipart/mixed; boundary="B"\n\n--B\n\n#!/bin/sh\n\n--B--\n'


def b64(text):
    return base64.b64encode(text.encode()).decode()


def tagged(resource_type, **tags):
    pairs = [{"Key": key, "Value": value} for key, value in tags.items()]
    return {"TagSpecifications": [{"ResourceType": resource_type, "Tags": pairs}]}


def tcp(port, group=None, cidr="10.0.0.0/16"):
    peer = {"UserIdGroupPairs": [{"GroupId": group}]} if group else {"IpRanges": [{"CidrIp": cidr}]}
    return [{"IpProtocol": "tcp", "FromPort": port, "ToPort": port, **peer}]


def container(vcpus=1, memory=512, **more):
    needs = [{"type": "VCPU", "value": str(vcpus)}, {"type": "MEMORY", "value": str(memory)}]
    return {"image": "busybox", "resourceRequirements": needs, **more}


@contextmanager
def refused(code="ClientException", saying=None):
    with pytest.raises(ClientError, match=saying) as caught:
        yield caught
    assert caught.value.response["Error"]["Code"] == code


class Account:
    def __init__(self, **options):
        self.now = 1_800_000_000.0
        self.cloud = StrictCloud(lambda: self.now, **options)
        self.cloud.interceptors.append(self._check_shape)
        self.connect(self.cloud.client)

    def connect(self, client):
        names = ("ec2", "iam", "efs", "fsx", "batch", "ecs")
        self.ec2, self.iam, self.efs, self.fsx, self.batch, self.ecs = map(client, names)

    def _check_shape(self, call, proceed):
        """Every answer in every test must have only members, and types, that AWS's model has."""
        response = proceed()
        if isinstance(response, dict) and "ResponseMetadata" not in response:
            model = self.cloud.client(call.service).meta.service_model
            if shape := model.operation_model(call.operation).output_shape:
                report = ParamValidator().validate(response, shape).generate_report()
                assert "Unknown parameter" not in report
                assert "Invalid type" not in report
        return response

    def wait(self, seconds=10):
        self.now += seconds

    def settled(self, value, seconds=10):
        self.wait(seconds)
        return value

    def types(self):
        return sorted(item.type for item in self.cloud.inventory())

    def vpc(self, **more):
        return self.settled(self.ec2.create_vpc(CidrBlock="10.0.0.0/16", **more)["Vpc"]["VpcId"])

    def subnet(self, vpc, number=0, zone="us-east-1a"):
        block = f"10.0.{number}.0/24"
        made = self.ec2.create_subnet(VpcId=vpc, CidrBlock=block, AvailabilityZone=zone)
        return self.settled(made["Subnet"]["SubnetId"])

    def group(self, vpc, name="nodes"):
        made = self.ec2.create_security_group(VpcId=vpc, GroupName=name, Description="d")
        return self.settled(made["GroupId"])

    def network(self):
        self.vpc_id = self.vpc()
        self.subnet_id, self.group_id = self.subnet(self.vpc_id), self.group(self.vpc_id)
        return self

    def template(self, name="nodes", user_data=MIME, **more):
        data = {"UserData": b64(user_data)}
        made = self.ec2.create_launch_template(
            LaunchTemplateName=name, LaunchTemplateData=data, **more
        )
        return self.settled(made["LaunchTemplate"]["LaunchTemplateId"])

    def profile(self, name="node"):
        self.iam.create_role(RoleName=name, AssumeRolePolicyDocument=TRUST)
        self.iam.create_instance_profile(InstanceProfileName=name)
        self.wait()
        self.iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
        self.wait(10)
        return self

    def environment(self, name="env", seconds=45, role=None, **resources):
        defaults = {
            "type": "EC2",
            "allocationStrategy": "BEST_FIT_PROGRESSIVE",
            "maxvCpus": 64,
            "instanceTypes": ["c5.4xlarge"],
            "instanceRole": "node",
            "subnets": [self.subnet_id],
            "securityGroupIds": [self.group_id],
        }
        self.batch.create_compute_environment(
            computeEnvironmentName=name,
            type="MANAGED",
            computeResources=defaults | resources,
            **({"serviceRole": role} if role else {}),
        )
        self.wait(seconds)
        return self.described(name)

    def described(self, name="env"):
        found = self.batch.describe_compute_environments(computeEnvironments=[name])
        return found["computeEnvironments"][0]

    def change(self, name="env", **change):
        self.batch.update_compute_environment(computeEnvironment=name, **change)
        return self.settled(name, 45)

    def queue(self, name="queue", environments=("env",), **more):
        self.batch.create_job_queue(jobQueueName=name, priority=1, **order(*environments), **more)
        return self.settled(name)

    def define(self, name="job", properties=None, **more):
        return self.batch.register_job_definition(
            jobDefinitionName=name,
            type="container",
            containerProperties=properties or container(),
            **more,
        )

    def submit(self, seconds=10, **more):
        request = {"jobName": "work", "jobQueue": "queue", "jobDefinition": "job"} | more
        return self.settled(self.batch.submit_job(**request)["jobId"], seconds)

    def job(self, job_id):
        return self.batch.describe_jobs(jobs=[job_id])["jobs"][0]

    def status(self, job_id):
        return self.job(job_id)["status"]


def order(*environments):
    entries = [{"order": n, "computeEnvironment": name} for n, name in enumerate(environments)]
    return {"computeEnvironmentOrder": entries}
