"""Requests as YAML that people can go on editing."""

import yaml

from hpcplane.model.base import Json


class _Dumper(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        """A script stays a block of lines. PyYAML would quote one with a tab or a last space."""
        text: str = getattr(self.event, "value", "")
        first, *others = lines = text.replace("\t", " ").split("\n")
        if not all(map(str.isprintable, lines)):
            return '"'  # Only this style has escapes.
        if others and first.strip() and not text.startswith("\t") and not self.simple_key_context:
            return "|"
        return super().choose_scalar_style()

    def ignore_aliases(self, data: object) -> bool:
        return True


def as_yaml(requests: list[Json]) -> str:
    return yaml.dump_all(requests, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
