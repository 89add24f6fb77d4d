"""What IAM is asked when a call is made, by AWS's service authorisation reference.

One call is several questions: one for each resource that it names, one for tags given on create,
and those for roles that it passes and for calls that the service makes in the caller's name.
"""

from hpcplane.sandbox.cloud.aws.ec2.common import KINDS
from hpcplane.sandbox.cloud.aws.pcs.instances import template_data
from tests.infra.policies import Question
from tests.infra.stack import listed

PREFIXES = {"efs": "elasticfilesystem", "service-quotas": "servicequotas"}
RENAMED = {"s3:ListBuckets": "s3:ListAllMyBuckets"}
_NETWORK_CHECKS = ("ec2:DescribeSecurityGroups", "ec2:DescribeSubnets", "ec2:DescribeVpcs")
# [PCS guide: security-min-permissions] Asked of every node group here, with a block or without.
CAPACITY_BLOCK_CHECKS = (
    "ec2:DescribeCapacityBlockStatus",
    "ec2:DescribeCapacityBlocks",
    "ec2:DescribeCapacityReservations",
)
_LAUNCH_CHECKS = (
    *_NETWORK_CHECKS,
    *CAPACITY_BLOCK_CHECKS,
    "ec2:CreateFleet",
    "ec2:DescribeImages",
    "ec2:DescribeInstanceTypeOfferings",
    "ec2:DescribeInstanceTypes",
    "ec2:DescribeKeyPairs",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:DescribeLaunchTemplates",
    "ec2:RunInstances",
    "iam:GetInstanceProfile",
)
# From botocore's EFS model, "Minimum permissions for AWS PCS", and the permissions that
# CloudFormation's resource schemas list. These name no resource that a grant could be held to.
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
    "fsx:CreateFileSystem": _NETWORK_CHECKS,
    "pcs:CreateCluster": (*_NETWORK_CHECKS, "ec2:CreateNetworkInterface"),
    "pcs:CreateComputeNodeGroup": _LAUNCH_CHECKS,
    "pcs:UpdateComputeNodeGroup": _LAUNCH_CHECKS,
}
# The service-linked role that a call makes if the account lacks it.
FIRST_USE = {
    "batch:CreateComputeEnvironment": "batch",
    "elasticfilesystem:CreateFileSystem": "elasticfilesystem",
    "fsx:CreateFileSystem": "fsx",
    "fsx:CreateDataRepositoryAssociation": "s3.data-source.lustre.fsx",
    "pcs:CreateCluster": "pcs",
}
TAGGING = {"ec2": "CreateTags", "ssm": "AddTagsToResource"}
# The types in the inventory that a service's writes are authorised on.
AUTHORISED_ON = {
    "ec2": tuple(KINDS),
    "efs": ("file_system",),
    "fsx": ("lustre", "data_repository_association"),
    "batch": ("compute_environment", "job_queue", "scheduling_policy"),
    "pcs": ("pcs_cluster", "pcs_node_group", "pcs_queue"),
    "ssm": ("ssm_document",),
    "iam": ("role", "instance_profile"),
}
KEY_USES = ("CreateGrant", "Decrypt", "DescribeKey", "GenerateDataKey")
KEY_USES += ("GenerateDataKeyWithoutPlaintext",)


def tag_keys(kind, tags):
    return {f"aws:{kind}Tag/{key}": value for key, value in tags.items()}


def cloud_questions(call, cloud):
    """Before the call is made. A write to a service without a rule here is an error."""
    return _Asking(call, cloud).questions()


def rule_question(made, region, account):
    if made.operation == "ListRules":
        return Question("events:ListRules")
    bus, name = made.params["EventBusName"], made.params.get("Rule") or made.params["Name"]
    path = name if bus == "default" else f"{bus}/{name}"
    targets = [target["Arn"] for target in made.params.get("Targets", [])]
    arn = f"arn:aws:events:{region}:{account}:rule/{path}"
    return Question(
        f"events:{made.operation}", arn, {"events:TargetArn": targets} if targets else {}
    )


class _Asking:
    def __init__(self, call, cloud):
        self.call, self.params = call, call.params
        self.region = cloud.world.region(call.account, call.region)
        self.prefix = PREFIXES.get(call.service, call.service)
        action = f"{self.prefix}:{call.operation}"
        self.action = RENAMED.get(action, action)
        service = f"{self.prefix}.amazonaws.com"
        self.by_the_service = {"aws:ViaAWSService": "true", "aws:CalledVia": [service]}
        specified = self.params.get("TagSpecifications", [])
        pairs = self.params.get("Tags", [tag for each in specified for tag in each["Tags"]])
        given = self.params.get("tags") or {tag["Key"]: tag.get("Value", "") for tag in pairs}
        self.request_tags = tag_keys("Request", given)

    def questions(self):
        for action in ON_OUR_BEHALF.get(self.action, ()):
            yield Question(action, context=self.by_the_service)
        if self.action == "ssm:SendCommand":
            yield from self._command()
        elif not self.call.writes:
            yield self._read()
        elif self.action == "iam:CreateServiceLinkedRole":
            yield self._linked_role(self.params["AWSServiceName"])
        elif self.call.service == "batch" and self.action.endswith(("Job", "JobDefinition")):
            yield from self._job()
        else:
            own = list(self._write())
            assert own, f"No rule says what {self.action} is authorised on: {self.params}"
            yield from (*own, *self._passed_roles(), *self._linked_roles(), *self._borrowed())

    def _arn(self, service, path):
        return self.region.arn(service, path)

    def _iam_arn(self, path):
        return f"arn:aws:iam::{self.call.account}:{path}"

    def _arn_of(self, item):
        if item.type in KINDS:
            return self._arn("ec2", f"{KINDS[item.type].tag_type}/{item.id}")
        if item.type == "ssm_document":
            return self._arn("ssm", f"document/{item.id}")
        fields = ("Arn", "arn", "FileSystemArn", "ResourceARN")
        return next(filter(None, map(item.data.get, fields)), item.id)

    def _read(self):
        params, arn, context = self.params, "*", {}
        if self.action == "logs:GetLogEvents":
            path = "log-group:{logGroupName}:log-stream:{logStreamName}".format(**params)
            arn = self._arn("logs", path)
        elif self.action in ("ssm:DescribeDocument", "ssm:ListTagsForResource"):
            arn = self._arn("ssm", f"document/{params.get('Name') or params['ResourceId']}")
        elif self.action == "ssm:GetServiceSetting":
            arn = params["SettingId"]
        elif self.action == "ssm:GetParameter":
            owner = "" if params["Name"].startswith("/aws/") else self.call.account
            arn = f"arn:aws:ssm:{self.call.region}:{owner}:parameter{params['Name']}"
        elif self.call.service == "secretsmanager":
            arn = params["SecretId"]
            if not arn.startswith("arn:"):
                arn = self._arn("secretsmanager", f"secret:{arn}-AbCdEf")
        elif self.action == "sts:GetWebIdentityToken":
            context = {"sts:IdentityTokenAudience": params["Audience"]}
        return Question(self.action, arn, context)

    def _command(self):
        name = self.params["DocumentName"]
        owner = "" if name.startswith("AWS-") else self.call.account
        yield Question(self.action, f"arn:aws:ssm:{self.call.region}:{owner}:document/{name}")
        for id_ in self.params["InstanceIds"]:
            tags = self.region.listed("instance")[id_].tags
            context = {f"ssm:resourceTag/{key}": value for key, value in tags.items()}
            yield Question(self.action, self._arn("ec2", f"instance/{id_}"), context)

    def _job(self):
        params, resources = self.params, {}
        for field, type_ in (("jobQueue", "job_queue"), ("jobDefinition", "job_definition")):
            if name := params.get(field):
                resources[name] = self.region.listed(type_)[name].tags
        if id_ := params.get("jobId"):
            resources[self._arn("batch", f"job/{id_}")] = self.region.listed("job")[id_].tags
        elif self.call.operation == "SubmitJob":
            resources[self._arn("batch", "job/new")] = {}
        elif name := params.get("jobDefinitionName"):
            resources[self._arn("batch", f"job-definition/{name}")] = {}
        for arn, present in resources.items():
            for action in (self.action, "batch:TagResource")[: 2 if self.request_tags else 1]:
                yield Question(action, arn, self.request_tags | tag_keys("Resource", present))
        ranges = params.get("nodeProperties", {}).get("nodeRangeProperties", [])
        for container in [params.get("containerProperties", {}), *(r["container"] for r in ranges)]:
            if role := container.get("jobRoleArn"):
                yield Question("iam:PassRole", role, {"iam:PassedToService": "batch.amazonaws.com"})

    def _write(self):
        context = dict(self.request_tags)
        if boundary := self.params.get("PermissionsBoundary"):
            context["iam:PermissionsBoundary"] = boundary
        if policy := self.params.get("PolicyArn"):
            context["iam:PolicyARN"] = policy
        making = self.call.operation.startswith(("Create", "Allocate"))
        if making and self.request_tags and self.action != "ec2:CreateTags":
            yield from self._creation(context)
            context = {}  # EC2 gives a request's tags only to the question about the new resource.
        for item in self._named():
            boundary = item.data.get("PermissionsBoundary", {}).get("PermissionsBoundaryArn")
            present = {"iam:PermissionsBoundary": boundary} if boundary else {}
            present |= context | tag_keys("Resource", item.tags)
            yield Question(self.action, self._arn_of(item), present)

    def _creation(self, context):
        service, noun = self.call.service, self.call.operation.removeprefix("Create")
        arn, tagging = "new", TAGGING.get(service, "TagResource")
        if service == "iam":
            kind = "role" if noun == "Role" else "instance-profile"
            arn = self._iam_arn(f"{kind}{self.params['Path']}{self.params[f'{noun}Name']}")
            tagging = f"Tag{noun}"
        elif service == "fsx":
            arn = self._arn("fsx", "file-system/new" if noun == "FileSystem" else "association/new")
        elif service == "ssm":
            arn = self._arn("ssm", f"document/{self.params['Name']}")
        if "clusterIdentifier" not in self.params:  # PCS authorises a part's create on its cluster.
            yield Question(self.action, arn, context)
        if service in ("ec2", "efs"):
            context = context | {f"{self.prefix}:CreateAction": self.call.operation}
        yield Question(f"{self.prefix}:{tagging}", arn, context)

    def _named(self):
        """The existing resources on which the service authorises this call."""
        service, params = self.call.service, self.params
        assert service in AUTHORISED_ON, f"No rule for {self.action}"
        if service == "iam":
            kind = "instance_profile" if "InstanceProfile" in self.action else "role"
            name = params["RoleName" if kind == "role" else "InstanceProfileName"]
            return filter(None, [self.region.iam.get(kind, name)])
        values = [each for value in params.values() for each in listed(value)]
        values += [each["computeEnvironment"] for each in params.get("computeEnvironmentOrder", [])]
        names = {value for value in values if isinstance(value, str)}
        # Parts without tags are authorised as the resource that they belong to.
        names |= {t.data["FileSystemId"] for t in self.region.all("mount_target") if t.id in names}
        names |= {
            table.id
            for table in self.region.all("route_table")
            for link in table.data["Associations"]
            if link["RouteTableAssociationId"] in names
        }
        return [
            item
            for type_ in AUTHORISED_ON[service]
            for item in self.region.listed(type_).values()
            if names & {item.id, item.id.rpartition("/")[2], self._arn_of(item)}
            or (type_ == "placement_group" and item.data["GroupName"] in names)
        ]

    def _passed_roles(self):
        params, iam = self.params, self.region.iam
        adding = self.action == "iam:AddRoleToInstanceProfile"
        roles = [iam.listed("role")[params["RoleName"]]] if adding else []
        named = params.get("computeResources", {}).get("instanceRole")
        if named := named or params.get("iamInstanceProfileArn"):
            profile = iam.listed("instance_profile")[named.rpartition("/")[2]]
            roles += profile.notes["roles"]
            if self.call.service == "batch":  # [unconfirmed] AWSBatchFullAccess grants it.
                yield Question("iam:PassRole", self._arn_of(profile))
        for arn in map(self._arn_of, roles):
            yield Question("iam:PassRole", arn, {"iam:PassedToService": "ec2.amazonaws.com"})

    def _linked_role(self, service):
        arn = self._iam_arn(f"role/aws-service-role/{service}/Role")
        return Question("iam:CreateServiceLinkedRole", arn, {"iam:AWSServiceName": service})

    def _linked_roles(self):
        if service := FIRST_USE.get(self.action):
            yield self._linked_role(f"{service}.amazonaws.com")
        if self.params.get("computeResources", {}).get("type") == "SPOT":
            yield self._linked_role("spot.amazonaws.com")

    def _borrowed(self):
        """What the service does in our name to resources that a grant can be held to."""
        params, via = self.params, self.by_the_service
        if params.get("PrivateDnsEnabled"):
            yield Question("route53:AssociateVPCWithHostedZone")
        if self.action in ("fsx:CreateFileSystem", "pcs:CreateCluster"):
            yield Question("ec2:GetSecurityGroupsForVpc", self._arn("ec2", "vpc/any"), via)
        if self.action == "pcs:CreateCluster":
            secret = self._arn("secretsmanager", "secret:pcs!slurm-secret-new")
            for verb in ("CreateSecret", "RotateSecret", "TagResource"):
                yield Question(f"secretsmanager:{verb}", secret, via)
        if template := params.get("customLaunchTemplate"):
            for each in (template_data(self.region, template) or {}).get("TagSpecifications", []):
                arn = self._arn("ec2", f"{each['ResourceType']}/new")
                yield Question("ec2:CreateTags", arn, via | {"ec2:CreateAction": "RunInstances"})
        if path := params.get("DataRepositoryPath"):
            yield from self._link(path.removeprefix("s3://"))
        if key := params.get("KmsKeyId"):
            context = via | tag_keys("Resource", self.region.listed("kms_key")[key].tags)
            context["kms:ViaService"] = f"{self.prefix}.{self.call.region}.amazonaws.com"
            context["kms:GrantIsForAWSResource"] = "true"
            yield from (Question(f"kms:{verb}", key, context) for verb in KEY_USES)

    def _link(self, path):
        """The FSx for Lustre guide: "Adding permissions to use data repositories in Amazon S3",
        and "Unable to validate access to an S3 bucket when creating a DRA"."""
        role = self._linked_role(f"{FIRST_USE[self.action]}.amazonaws.com").resource
        yield from (Question(f"iam:{verb}RolePolicy", role) for verb in ("Attach", "Put"))
        context = self.by_the_service | {"aws:ResourceAccount": self.call.account}
        yield Question("s3:ListBucket", f"arn:aws:s3:::{path.partition('/')[0]}", context)
        for verb in ("Get", "Put"):
            yield Question(f"s3:{verb}Object", f"arn:aws:s3:::{path}/any", context)
