"""The template's parameters that hold lists and limits."""

from hpcplane.control.services import Services


def listed(services: Services, setting: str) -> list[str]:
    entries = services.deployment.settings.get(setting, "").split(",")
    return [entry.strip() for entry in entries if entry.strip()]


def limit(services: Services, setting: str) -> float:
    """0 where there is none."""
    return float(services.deployment.settings.get(setting) or 0)


def longest_life_seconds(services: Services) -> float:
    return 3600 * limit(services, "MAX_LIFETIME_HOURS")
