import pytest

from tests.control.scene import example
from tests.infra.test_rules import PATTERNS, matches


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("in-cluster-request", "forward"),
        ("in-api-call", "trigger"),
        ("in-job-queue-blocked", "trigger"),
        ("in-execution-ended", "sweep"),
        ("out-operation-failed", "topic"),
        ("out-expiry-warning", "topic"),
    ],
)
def test_each_example_reaches_the_function_that_it_is_tested_on(name, function):
    event = example(name)
    if "stateMachineArn" in event["detail"]:
        event["detail"]["stateMachineArn"] = "ProvisionMachine"  # As the patterns are filled in.
    reached = [name for name, each in PATTERNS.items() if any(matches(p, event) for p in each)]
    assert reached == [function]
