"""Systems Manager's Run Command and its documents. Parameters and all the rest stay with moto."""

from hpcplane.sandbox.cloud import registry

registry._LEFT_TO_MOTO["ssm"] = ("",)
