"""The strict cloud: an AWS that is slow, forgetful and fussy in the ways the real one is.

Comments give each rule's source: [model] botocore's service models, [docs] the AWS guides,
[tf] the Terraform AWS provider, [issue] other projects' bug reports, [moto] moto's behaviour.
[unconfirmed] marks a pessimistic guess, whose exact wording nothing should depend on.
"""

from hpcplane.sandbox.cloud.calls import ApiError, Call, Interceptor
from hpcplane.sandbox.cloud.cloud import Item, StrictCloud
from hpcplane.sandbox.cloud.faults import Faults
from hpcplane.sandbox.cloud.throttling import throttling_error

__all__ = ["ApiError", "Call", "Faults", "Interceptor", "Item", "StrictCloud", "throttling_error"]
