"""The shipped template, with its references filled in as for one deployment."""

import re
from functools import cache

from hpcplane.deploy.template import shipped_template


@cache
def resources():
    return shipped_template()["Resources"]


def resolved(value, names):
    """`names` gives the value of each reference that matters. Others stand for themselves."""
    match value:
        case {"Ref": name}:
            return names.get(name, name)
        case {"Fn::GetAtt": parts}:
            return resolved({"Ref": ".".join(parts)}, names)
        case {"Fn::Sub": text}:
            return re.sub(r"\$\{(.+?)\}", lambda found: names.get(found[1], found[1]), text)
        case dict():
            return {key: resolved(item, names) for key, item in value.items()}
        case list():
            return [resolved(item, names) for item in value]
    return value


def of_type(type_):
    return {
        name: resource["Properties"]
        for name, resource in resources().items()
        if resource["Type"] == type_
    }


def listed(value):
    return value if isinstance(value, list) else [value]


def statements(function):
    """All that the role of a function such as "step" allows."""
    role = resources()[f"{function.title()}Role"]["Properties"]
    managed = [resources()[policy["Ref"]]["Properties"] for policy in role["ManagedPolicyArns"]]
    policies = managed + role.get("Policies", [])
    return [each for policy in policies for each in policy["PolicyDocument"]["Statement"]]
