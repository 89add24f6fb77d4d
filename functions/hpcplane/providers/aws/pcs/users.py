"""Who can use the nodes: the spec's users with their uids, and a directory."""

import hashlib
from itertools import count

from hpcplane.engine.design import Design
from hpcplane.model.base import Json
from hpcplane.model.errors import Error, Errors, Reason, invalid
from hpcplane.model.people import Directory
from hpcplane.model.spec import Spec
from hpcplane.providers.aws.iam.policies import allow
from hpcplane.providers.aws.pcs.stored import PcsChoices

# Above the accounts that images and packages add, and below those that systemd keeps.
_UIDS = range(10_000, 60_000)


def choose_uids(spec: Spec, before: Design | None) -> dict[str, int]:
    """A uid comes from the name, so that a home which outlives its cluster fits the next one.
    A removed user's is kept, since their files stay."""
    earlier = before.chosen(PcsChoices).uids if before else {}
    uids = earlier | {name: user.uid for name, user in spec.users.items() if user.uid}
    errors = Errors()
    for name, user in spec.users.items():
        path = f"spec.users.{name}.uid"
        if before and name in before.spec.users and uids[name] != earlier[name]:
            message = (
                f"{name}'s files belong to uid {earlier[name]}. Remove the user, change the owner "
                "of their files, then add them again with the new uid."
            )
            errors.append(Error(reason=Reason.IMMUTABLE_FIELD, message=message, path=path))
        others = (n for n in spec.users if n != name and user.uid and uids.get(n) == user.uid)
        if other := next(others, None):
            errors.append(invalid(path, f"{other} has this uid already. Choose another."))
    errors.raise_any()
    for name in sorted(spec.users.keys() - uids.keys()):
        start = int(hashlib.sha256(name.encode()).hexdigest(), 16)
        tries = (_UIDS[number % len(_UIDS)] for number in count(start))
        uids[name] = next(uid for uid in tries if uid not in uids.values())
    return uids


def user_table(design: Design, *, with_keys: bool) -> str:
    rows = (
        [name, str(design.chosen(PcsChoices).uids[name]), *(user.ssh_keys if with_keys else ())]
        for name, user in sorted(design.spec.users.items())
    )
    return "".join("\t".join(row) + "\n" for row in rows)


def sssd_configuration(directory: Directory, homes: str) -> str:
    """The domain comes last, so that the node can add the password to it."""
    domain = {
        "id_provider": "ldap",
        "auth_provider": "ldap",
        "ldap_uri": ",".join(directory.servers),
        "ldap_search_base": directory.base_dn,
        "ldap_tls_reqcert": "demand",
        "ldap_default_bind_dn": directory.bind_dn,
        "access_provider": "ldap" if directory.access_filter else "permit",
        "ldap_access_filter": directory.access_filter,
        "override_homedir": f"{homes}/%u",
        "default_shell": "/bin/bash",
        "cache_credentials": "true",
    }
    if directory.type == "active_directory":
        domain |= {"ldap_schema": "ad", "ldap_id_mapping": "true", "ldap_referrals": "false"}
    lines = (f"{name} = {value}\n" for name, value in domain.items() if value)
    head = "[sssd]\nservices = nss, pam, ssh\ndomains = directory\n\n[domain/directory]\n"
    return head + "".join(lines)


def secret_statements(design: Design) -> list[Json]:
    directory, chosen = design.spec.directory, design.chosen(PcsChoices)
    if not (directory and directory.password_secret):
        return []
    place = f"{chosen.partition}:secretsmanager:{design.spec.region}:{chosen.account}"
    # Secrets Manager ends an ARN with six characters of its own.
    arn = f"arn:{place}:secret:{directory.password_secret}-??????"
    return [allow(["secretsmanager:GetSecretValue"], [arn])]
