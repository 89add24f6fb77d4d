from docs.generate import BACK_ENDS_PAGE, back_ends_page, parts
from hpcplane.model.backends import backends
from hpcplane.model.spec import Spec


def test_the_page_of_what_each_back_end_supports_is_current():
    current = BACK_ENDS_PAGE.read_text(encoding="utf-8") == back_ends_page()
    assert current, "Run: python docs/generate.py"


def test_every_field_that_a_back_end_claims_exists():
    def paths(annotation, prefix=""):
        for name, inner in parts(annotation):
            yield prefix + name
            yield from paths(inner, f"{prefix}{name}.")

    claimed = {field for backend in backends().values() for field in backend.fields}
    assert claimed - set(paths(Spec)) == set()
