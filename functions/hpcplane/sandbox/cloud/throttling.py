"""Request rate limits, and the error that each service gives past them."""

from hpcplane.sandbox.cloud.calls import ApiError, Call
from hpcplane.sandbox.cloud.world import World

# [docs] Each service's "Common errors" page; Batch's is from [issue] reports.
_ERRORS = {
    "ec2": ("RequestLimitExceeded", "Request limit exceeded.", 503),
    "iam": ("Throttling", "Rate exceeded", 400),
    "sts": ("Throttling", "Rate exceeded", 400),
    "batch": ("TooManyRequestsException", "Too Many Requests", 429),
    "efs": ("ThrottlingException", "Rate exceeded", 429),
    "pcs": ("ThrottlingException", "Rate exceeded", 429),
    "s3": ("SlowDown", "Please reduce your request rate.", 503),
}

# (burst, refill per second). [docs] "Request throttling for the Amazon EC2 API", Batch's quotas.
_BUCKETS = {
    ("ec2", "CreateNatGateway"): (10, 1.0),
    ("ec2", "DeleteNatGateway"): (10, 1.0),
    ("ec2", "CreateVpcEndpoint"): (4, 0.3),
    ("ec2", "DeleteVpcEndpoints"): (4, 0.3),
    ("ec2", "CreateTags"): (100, 10.0),
    ("ec2", "DeleteTags"): (100, 10.0),
    ("batch", "SubmitJob"): (50, 50.0),
}


def throttling_error(service: str) -> ApiError:
    return ApiError(*_ERRORS.get(service, ("ThrottlingException", "Rate exceeded", 400)))


def _bucket(call: Call) -> tuple[int, float] | None:
    special = _BUCKETS.get((call.service, call.operation))
    if special or call.service != "ec2":
        return special
    if call.writes:
        return (50, 5.0)
    return (100, 20.0) if call.params else (50, 10.0)


class RateLimits:
    """A token bucket per account, Region and action."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._levels: dict[tuple[object, ...], tuple[float, float]] = {}

    def spend(self, call: Call) -> None:
        world, bucket = self._world, _bucket(call)
        if bucket is None or not world.faults.rate_limits or world.time_scale == 0:
            return
        burst, refill = bucket
        key = (call.account, call.region, call.operation, bucket)
        tokens, then = self._levels.get(key, (burst, world.now))
        tokens = min(burst, tokens + max(0.0, world.now - then) * refill / world.time_scale)
        if tokens < 1:
            raise throttling_error(call.service)
        self._levels[key] = (tokens - 1, world.now)
