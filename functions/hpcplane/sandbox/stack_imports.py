"""Lets ministack import event buses and managed policies into a stack.

[docs] "Resource type support" in the CloudFormation guide lists both as importable.
"""

from collections.abc import Mapping

from ministack.services import eventbridge, iam
from ministack.services.cloudformation import changesets, provisioners


def import_buses_and_policies() -> None:
    # [model] The identifiers are the primaryIdentifier of each type's schema.
    for type_, key, held, adopt in (
        ("AWS::Events::EventBus", "Name", eventbridge._event_buses, _bus),
        ("AWS::IAM::ManagedPolicy", "PolicyArn", iam._policies, _policy),
    ):
        changesets._IMPORT_LOOKUPS[type_] = (
            (key,),
            lambda name, held=held: None if name in held else f"{name} was not found.",
        )
        provisioners._RESOURCE_HANDLERS[type_]["import"] = adopt


def _bus(identifier: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    name = identifier["Name"]
    return name, {"Name": name, "Arn": eventbridge._event_buses[name]["Arn"]}


def _policy(identifier: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    return identifier["PolicyArn"], dict(identifier)
