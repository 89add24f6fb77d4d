"""Patches to ministack."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ministack.core import iam_actions, iam_evaluator
from ministack.services import eventbridge, iam
from ministack.services.cloudformation import changesets, provisioners


def parse_policies_once() -> None:
    """It parses each policy twice for every call."""
    parse = iam_evaluator.parse_policy_document
    remembered = lru_cache(maxsize=256)(parse)

    def parse_once(document: Any) -> Any:
        return list(remembered(document)) if isinstance(document, str) else parse(document)

    iam_evaluator.parse_policy_document = parse_once


def authorise_rules_by_their_arns() -> None:
    """It checks PutTargets against the bus, and names the default bus in a rule's ARN."""
    arns_of_buses = iam_actions.eventbridge_resource_arns

    def arns(body: bytes, region: str, account: str) -> list[str]:
        try:
            request = dict(json.loads(body))
        except (ValueError, TypeError):
            request = {}
        rule = request.get("Rule") or ("EventBusName" in request and request.get("Name"))
        if not rule:
            return list(arns_of_buses(body, region, account))
        # [docs] rule/NAME on the default bus, and rule/BUS/NAME on any other.
        bus = str(request.get("EventBusName", "default")).rpartition("event-bus/")[2]
        path = rule if bus == "default" else f"{bus}/{rule}"
        return [f"arn:aws:events:{region}:{account}:rule/{path}"]

    iam_actions.eventbridge_resource_arns = arns


def import_buses_and_policies() -> None:
    """[docs] "Resource type support" in the CloudFormation guide lists both as importable."""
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
