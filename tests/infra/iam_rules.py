"""What IAM is asked when a call is made, and which of a role's grants says yes.

One call is several questions: one for each resource that it names, one for tags given on create,
and those for the calls that the service makes in the caller's name.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ministack.core import iam_evaluator

from hpcplane.sandbox.cloud.ec2.common import KINDS
from tests.infra.stack import listed, resolved, statements

PREFIXES = {"efs": "elasticfilesystem", "stepfunctions": "states"}
# From each operation's documentation in botocore's EFS model, and EC2's guide to endpoints.
ON_OUR_BEHALF = {
    "elasticfilesystem:CreateMountTarget": (
        "ec2:CreateNetworkInterface",
        "ec2:DescribeNetworkInterfaces",
        "ec2:DescribeSubnets",
    ),
    "elasticfilesystem:DeleteMountTarget": ("ec2:DeleteNetworkInterface",),
    "elasticfilesystem:DescribeMountTargetSecurityGroups": (
        "ec2:DescribeNetworkInterfaceAttribute",
    ),
    "elasticfilesystem:ModifyMountTargetSecurityGroups": ("ec2:ModifyNetworkInterfaceAttribute",),
}
TAGGING = {
    "ec2": "ec2:CreateTags",
    "efs": "elasticfilesystem:TagResource",
    "batch": "batch:TagResource",
}


@dataclass(frozen=True)
class Question:
    action: str
    resource: str = "*"
    context: dict = field(default_factory=dict)


def _tag_keys(kind, tags):
    return {f"aws:{kind}Tag/{key}": value for key, value in tags.items()}


def _request_tags(params):
    specified = [tag for each in params.get("TagSpecifications", []) for tag in each["Tags"]]
    pairs = params.get("Tags", specified)
    return params.get("tags") or {tag["Key"]: tag.get("Value", "") for tag in pairs}


def _arn(item):
    if item.type in KINDS:
        return f"arn:aws:ec2:{item.region}:{item.account}:{KINDS[item.type].tag_type}/{item.id}"
    return item.data.get("Arn") or item.data.get("FileSystemArn") or item.id


def _named(call, inventory):
    """The existing resources on which the service authorises this call."""
    values = [each for value in call.params.values() for each in listed(value)]
    values += [
        each["computeEnvironment"] for each in call.params.get("computeEnvironmentOrder", [])
    ]
    names = {value for value in values if isinstance(value, str)}
    for item in inventory:
        # Parts without tags are authorised as the resource that they belong to.
        if item.id in names and item.type == "mount_target":
            names.add(item.data["FileSystemId"])
        if any(a["RouteTableAssociationId"] in names for a in item.data.get("Associations", [])):
            names.add(item.id)
    if call.service == "iam":
        kind = "instance_profile" if "InstanceProfile" in call.operation else "role"
        name = call.params["RoleName" if kind == "role" else "InstanceProfileName"]
        return [item for item in inventory if (item.type, item.id) == (kind, name)]
    own = {
        "ec2": lambda item: item.type in KINDS and item.id in names,
        "efs": lambda item: item.type == "file_system" and item.id in names,
        "batch": lambda item: ":batch:" in item.id and names & {item.id, item.id.split("/")[-1]},
    }
    return list(filter(own[call.service], inventory))


def _creation(call, action, context):
    if call.service == "iam":
        noun = call.operation.removeprefix("Create")
        kind = "role" if noun == "Role" else "instance-profile"
        arn = f"arn:aws:iam::{call.account}:{kind}{call.params['Path']}{call.params[f'{noun}Name']}"
        tagging = f"iam:Tag{noun}"
    else:
        arn, tagging = "new", TAGGING[call.service]
    yield Question(action, arn, context)
    creating = {f"{action.partition(':')[0]}:CreateAction": call.operation}
    yield Question(tagging, arn, context | (creating if call.service in ("ec2", "efs") else {}))


def _side_effects(call, inventory):
    compute = call.params.get("computeResources", {})
    roles = [call.params["RoleName"]] if call.operation == "AddRoleToInstanceProfile" else []
    if profile := compute.get("instanceRole"):
        # A profile may still be empty. Ours then gets the role of the same cluster.
        uids = [i.tags.get("hpcplane:uid") for i in inventory if profile in (i.id, _arn(i))]
        roles += [
            i.id for i in inventory if i.type == "role" and i.tags.get("hpcplane:uid") in uids
        ]
    for item in inventory:
        if item.type == "role" and item.id in roles:
            yield Question("iam:PassRole", _arn(item))
    linked = {
        "batch": call.operation == "CreateComputeEnvironment",
        "spot": compute.get("type") == "SPOT",
        "elasticfilesystem": (call.service, call.operation) == ("efs", "CreateFileSystem"),
    }
    for service in (f"{name}.amazonaws.com" for name, needed in linked.items() if needed):
        arn = f"arn:aws:iam::{call.account}:role/aws-service-role/{service}/Role"
        yield Question("iam:CreateServiceLinkedRole", arn, {"iam:AWSServiceName": service})
    if call.params.get("PrivateDnsEnabled"):
        yield Question("route53:AssociateVPCWithHostedZone")


def _job_questions(call, action, inventory):
    """From the service authorisation reference: the resources that each of these names."""
    params, prefix = call.params, f"arn:aws:batch:{call.region}:{call.account}"
    context = _tag_keys("Request", _request_tags(params))
    named = (params.get(key) for key in ("jobQueue", "jobDefinition", "jobId"))
    tags = {item.id: item.tags for item in inventory()}
    resources = {name: tags.get(name, {}) for name in named if name}
    if call.operation == "TerminateJob":
        resources = {f"{prefix}:job/{name}": each for name, each in resources.items()}
    elif call.operation == "SubmitJob":
        resources[f"{prefix}:job/new"] = {}
    elif call.operation == "RegisterJobDefinition":
        resources[f"{prefix}:job-definition/{params['jobDefinitionName']}"] = {}
    for arn, present in resources.items():
        for each in (action, TAGGING["batch"]) if context else (action,):
            yield Question(each, arn, context | _tag_keys("Resource", present))
    if role := params.get("containerProperties", {}).get("jobRoleArn"):
        yield Question("iam:PassRole", role)


def rule_question(made, region, account):
    bus, name = made.params["EventBusName"], made.params.get("Rule") or made.params["Name"]
    path = name if bus == "default" else f"{bus}/{name}"
    targets = [target["Arn"] for target in made.params.get("Targets", [])]
    arn = f"arn:aws:events:{region}:{account}:rule/{path}"
    return Question(
        f"events:{made.operation}", arn, {"events:TargetArn": targets} if targets else {}
    )


def cloud_questions(call, inventory) -> Iterator[Question]:
    """`inventory` is a function that gives the cloud's resources as they are before the call."""
    action = f"{PREFIXES.get(call.service, call.service)}:{call.operation}"
    yield from map(Question, ON_OUR_BEHALF.get(action, ()))
    if action == "logs:GetLogEvents":
        stream = "log-group:{logGroupName}:log-stream:{logStreamName}".format(**call.params)
        yield Question(action, f"arn:aws:logs:{call.region}:{call.account}:{stream}")
        return
    if not call.writes:
        yield Question(action)
        return
    if call.service == "batch" and call.operation.endswith(("Job", "JobDefinition")):
        yield from _job_questions(call, action, inventory)
        return
    items = inventory()
    context = _tag_keys("Request", _request_tags(call.params))
    if boundary := call.params.get("PermissionsBoundary"):
        context["iam:PermissionsBoundary"] = boundary
    if context and action != "ec2:CreateTags" and call.operation.startswith(("Create", "Alloc")):
        yield from _creation(call, action, context)
        context = {}  # EC2 gives a request's tags only to the question about the new resource.
    for item in _named(call, items):
        boundary = item.data.get("PermissionsBoundary", {}).get("PermissionsBoundaryArn")
        present = {"iam:PermissionsBoundary": boundary} if boundary else {}
        yield Question(action, _arn(item), present | context | _tag_keys("Resource", item.tags))
    yield from _side_effects(call, items)


class Role:
    """A function's role in the template. `names` fills in the template's references."""

    def __init__(self, function, names):
        self._statements = [
            iam_evaluator.parse_policy_document({"Statement": [resolved(each, names)]})
            for each in statements(function)
        ]
        self.granted = {action for (each,) in self._statements for action in each.actions}

    def allows(self, question):
        context = iam_evaluator.EvalContext(
            principal_arn="",
            principal_type="AssumedRole",
            principal_account="",
            action=question.action,
            resource_arn=question.resource,
            region="",
            service_context={key.lower(): value for key, value in question.context.items()},
        )
        return iam_evaluator.evaluate(context, self._statements).decision == "Allow"
