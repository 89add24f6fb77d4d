"""How a spec refers to a password without holding it."""

import re
from typing import Annotated

from pydantic import AfterValidator

SECRET_PREFIX = "hpcplane/"
_SECRET_NAME = re.compile(f"{SECRET_PREFIX}[A-Za-z0-9/_+=.@-]{{1,500}}")


def is_secret_name(text: str) -> bool:
    return bool(_SECRET_NAME.fullmatch(text))


def _secret_name(text: str) -> str:
    if not is_secret_name(text):
        # Not quoted: it may be the password itself.
        raise ValueError(
            f"Give the name of a Secrets Manager secret that starts with {SECRET_PREFIX}, "
            "never a password or an ARN"
        )
    return text


SecretName = Annotated[str, AfterValidator(_secret_name)]
