"""Has ministack authorise calls about a rule against the rule's ARN, as EventBridge does.

On its own it checks PutTargets against the bus, and names the default bus in a rule's ARN.
"""

import json

from ministack.core import iam_actions


def authorise_rules_by_their_arns() -> None:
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
