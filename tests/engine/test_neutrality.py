import re
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "functions" / "hpcplane"
NAMES = re.compile(r"(?i:aws|alibaba|google|ehpc|lingjun|slurm|pcs)|\bBatch\b")


def test_the_engine_and_the_state_machines_name_no_provider_or_scheduler():
    files = [*(PACKAGE / "engine").glob("*.py"), *(PACKAGE / "statemachines").glob("*.json")]
    assert len(files) > 15
    # The machines run on Step Functions, whose own names are no provider's.
    texts = {file.name: re.sub(r"arn:aws:|Lambda\.AWS", "", file.read_text()) for file in files}
    assert {name: found for name, text in texts.items() if (found := NAMES.findall(text))} == {}
