"""The tutorial's way to cause drift, away from the tutorial's path."""


def test_a_slurm_queue_is_deleted_then_found_and_repaired(terminal):
    terminal.up()
    spec = {"region": "eu-west-1", "scheduler": {"type": "slurm"}, "queues": {"cpu": {}}}
    terminal.plane.apply("lab", spec | {"network": {"internet": "public"}})
    assert "Queue cpu was deleted" in terminal.enter("hpcplane local meddle lab")
    terminal.sleep(60)
    assert "gone already" in terminal.enter("hpcplane local meddle lab  # exits 1")
    assert "missing    queues.cpu" in terminal.enter("hpcplane drift lab  # exits 3")
    assert "No drift found" in terminal.enter("hpcplane drift lab --repair")


def test_what_cannot_be_meddled_with_is_refused(terminal):
    assert "local up" in terminal.enter("hpcplane local meddle lab  # exits 1")
    terminal.up()
    bare = {"network": {"zones": ["us-east-1a"], "internet": "public"}}
    terminal.plane.apply("lab", bare)
    terminal.plane.apply("away", bare | {"account": "210987654321"})
    for arguments, advice in {
        "lab --stack real  # exits 2": "only the sandbox",
        "away  # exits 2": "own AWS account",
        "absent  # exits 1": "absent",
        "lab  # exits 1": "no queue that is ready",
        "lab gpu  # exits 1": "no queue gpu",
    }.items():
        assert advice in terminal.enter(f"hpcplane local meddle {arguments}")
