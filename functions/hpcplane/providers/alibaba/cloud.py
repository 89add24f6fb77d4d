"""Calls to Alibaba Cloud. Fields and answers are plain JSON, spelt as the API spells them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from hpcplane.engine.faults import CloudError, DeniedError
from hpcplane.engine.provider import Deployment
from hpcplane.model.base import Json
from hpcplane.providers.alibaba import credentials, sdk

_KEY_REFUSED = ("InvalidSecurityToken", "InvalidAccessKeyId")


@dataclass(frozen=True)
class Alibaba:
    """One Region of the account that the deployment's RAM role belongs to."""

    deployment: Deployment
    region: str
    _secrets_read: set[str] = field(default_factory=set, repr=False, compare=False)

    def call(
        self,
        product: str,
        action: str,
        /,
        *,
        ignore: Collection[str] = (),
        retry_on: Collection[str] = (),
        **fields: Any,
    ) -> Json:
        """Make one call to one of `sdk.PACKAGES`, and return the whole body of its answer.

        Fields that are None are left out, and `RegionId` is added. `ignore` and `retry_on` hold
        error codes. An ignored error gives `{}`; one to retry on raises NotYetError.
        """
        override = self.deployment.settings.get("CLOUD_ENDPOINT", "")
        secrets = {*self._secrets_read, *sdk.sensitive_values(fields)}

        def send(key: sdk.Key) -> Json:
            config = sdk.configuration(product, self.region, override, key)
            request = sdk.prepare(product, action, fields, config)
            hidden = secrets | {key.secret, key.token or ""}
            attempt = partial(sdk.attempt, f"{product}:{action}", request, hidden, retry_on)
            try:
                return self.deployment.backoff.call(attempt)
            except CloudError as error:
                if sdk.matches(error.code, ignore):
                    return {}
                raise

        key = credentials.role_key(self.deployment, self.region)
        try:
            return send(key)
        except DeniedError as error:
            if not sdk.matches(error.code, _KEY_REFUSED):
                raise
        # A call whose key was refused had no effect, so it is safe to send again.
        return send(credentials.role_key(self.deployment, self.region, refused=key))

    def numbered_pages(
        self,
        product: str,
        action: str,
        items: str,
        /,
        *,
        total: str = "TotalCount",
        size: int | str = 50,
        **fields: Any,
    ) -> Iterator[Any]:
        """The `items` of every page, by PageNumber. Paths are dotted, as in `Vpcs.Vpc`."""
        seen = 0
        for number in count(1):
            page = self.call(product, action, PageNumber=number, PageSize=size, **fields)
            found = dig(page, items) or []
            yield from found
            seen += len(found)
            expected = dig(page, total)
            if not found or (len(found) < int(size) if expected is None else seen >= int(expected)):
                return

    def token_pages(self, product: str, action: str, items: str, /, **fields: Any) -> Iterator[Any]:
        """The `items` of every page, by NextToken."""
        while True:
            page = self.call(product, action, **fields)
            yield from dig(page, items) or []
            if not page.get("NextToken"):
                return
            fields["NextToken"] = page["NextToken"]

    def secret(self, name: str) -> str:
        """Read it for the call that needs it, and keep it nowhere. Errors will not quote it."""
        text = credentials.read_secret(self.deployment, name)
        self._secrets_read.add(text)
        return text


def dig(value: Any, path: str) -> Any:
    """What lies at a dotted path, or None."""
    for name in path.split("."):
        value = (value or {}).get(name)
    return value


def tags_of(item: Json) -> dict[str, str]:
    """Its `Tags`, in any of the APIs' spellings: a list or `{"Tag": list}`, of Key or of TagKey."""
    tags = item.get("Tags")
    listed = tags.get("Tag") if isinstance(tags, dict) else tags
    return {
        tag.get("Key") or tag["TagKey"]: tag.get("Value") or tag.get("TagValue") or ""
        for tag in listed or ()
    }
