import json

from tests.sandbox.cloud.helpers import TRUST, refused

NODE = {"RoleName": "node"}
ECS_POLICY = "arn:aws:iam::aws:policy/service-role/AmazonEC2ContainerServiceforEC2Role"


def policy(resource="*"):
    return json.dumps({"Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": resource}]})


def test_new_role_is_denied_although_its_name_is_taken(aws):
    aws.iam.create_role(**NODE, AssumeRolePolicyDocument=TRUST)
    with refused("NoSuchEntity"):
        aws.iam.get_role(**NODE)
    with refused("EntityAlreadyExists"):
        aws.iam.create_role(RoleName="NODE", AssumeRolePolicyDocument=TRUST)
    aws.wait()
    assert aws.iam.get_role(**NODE)["Role"]["AssumeRolePolicyDocument"] == json.loads(TRUST)


def test_bad_names_documents_and_tags_are_refused(aws):
    with refused("ValidationError"):
        aws.iam.create_role(RoleName="n" * 65, AssumeRolePolicyDocument=TRUST)
    with refused("MalformedPolicyDocument"):
        aws.iam.create_role(**NODE, AssumeRolePolicyDocument=policy())
    aws.profile()
    with refused("MalformedPolicyDocument"):
        aws.iam.put_role_policy(**NODE, PolicyName="p", PolicyDocument=policy([]))
    with refused("LimitExceeded"):
        aws.iam.put_role_policy(**NODE, PolicyName="p", PolicyDocument=policy("x" * 10240))
    with refused("ValidationError"):
        aws.iam.tag_role(**NODE, Tags=[{"Key": "k", "Value": "a,b"}])
    with refused("NoSuchEntity"):
        aws.iam.attach_role_policy(**NODE, PolicyArn=ECS_POLICY.replace("service-role/", ""))


def test_listing_leaves_out_tags_and_boundary(aws):
    boundary, tags = "arn:aws:iam::123456789012:policy/b", [{"Key": "k", "Value": "v"}]
    aws.profile().iam.put_role_permissions_boundary(**NODE, PermissionsBoundary=boundary)
    aws.iam.tag_role(**NODE, Tags=tags)
    role = aws.iam.get_role(**NODE)["Role"]
    assert (role["PermissionsBoundary"]["PermissionsBoundaryArn"], role["Tags"]) == (boundary, tags)
    assert not {"Tags", "PermissionsBoundary"} & aws.iam.list_roles()["Roles"][0].keys()


def test_role_goes_only_after_its_policies_and_profile(aws):
    member = {"InstanceProfileName": "node", **NODE}
    aws.profile().iam.attach_role_policy(**NODE, PolicyArn=ECS_POLICY)
    aws.iam.put_role_policy(**NODE, PolicyName="p", PolicyDocument=policy("a%20b"))
    stored = aws.iam.get_role_policy(**NODE, PolicyName="p")["PolicyDocument"]
    assert stored == json.loads(policy("a%20b"))
    with refused("LimitExceeded"):
        aws.iam.add_role_to_instance_profile(**member)
    with refused("DeleteConflict"):
        aws.iam.delete_instance_profile(InstanceProfileName="node")
    for undo in (
        lambda: aws.iam.detach_role_policy(**NODE, PolicyArn=ECS_POLICY),
        lambda: aws.iam.delete_role_policy(**NODE, PolicyName="p"),
        lambda: aws.iam.remove_role_from_instance_profile(**member),
    ):
        with refused("DeleteConflict"):
            aws.iam.delete_role(**NODE)
        undo()
    aws.iam.delete_role(**NODE)
    aws.iam.delete_instance_profile(InstanceProfileName="node")
    assert not {"role", "instance_profile"} & set(aws.types())


def test_service_linked_role_is_made_once_and_is_not_in_the_inventory(aws):
    aws.iam.create_service_linked_role(AWSServiceName="spot.amazonaws.com")
    with refused("InvalidInput", "has been taken"):
        aws.iam.create_service_linked_role(AWSServiceName="spot.amazonaws.com")
    assert "role" not in aws.types()
