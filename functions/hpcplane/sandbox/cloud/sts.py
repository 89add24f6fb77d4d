"""sts:GetWebIdentityToken, which moto lacks. Other clouds' stand-ins accept its tokens."""

from datetime import timedelta

from hpcplane.sandbox.cloud.calls import ApiError, Json
from hpcplane.sandbox.cloud.registry import operation
from hpcplane.sandbox.cloud.world import Region, World


def _issued(world: World) -> Json:
    tokens: Json = world.region("sts", "global").notes.setdefault("identity_tokens", {})
    return tokens


@operation("sts", "GetWebIdentityToken")
def get_web_identity_token(region: Region, params: Json) -> Json:
    # [model] RS256 or ES384; 60 to 3,600 seconds, and 300 by default.
    seconds = params.get("DurationSeconds", 300)
    if params["SigningAlgorithm"] not in ("RS256", "ES384") or not 60 <= seconds <= 3600:
        raise ApiError("ValidationError", "SigningAlgorithm or DurationSeconds is not valid.")
    token = region.new_id("identity-token")
    _issued(region.world)[token] = (params["Audience"], region.world.now + seconds)
    return {"WebIdentityToken": token, "Expiration": region.timestamp + timedelta(seconds=seconds)}


def vouches_for(world: World, token: str, audience: str) -> bool:
    audiences, expiry = _issued(world).get(token, ((), 0))
    return audience in audiences and world.now < expiry
