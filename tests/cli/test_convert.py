import io

from tests.convert.samples import FILES


def test_warnings_go_to_standard_error_or_into_the_json(hpcplane):
    ran = hpcplane("convert", FILES / "batch.yaml")
    assert ran.out.startswith("action: create_cluster\ncluster: batch\n")
    assert "line 2: Image.Os" in ran.err
    assert "--new-network" in ran.err.partition("To fill in")[2]

    ran = hpcplane("convert", FILES / "batch.yaml", "--json")
    assert (ran.code, ran.err, list(ran.json)) == (0, "", ["requests", "warnings"])
    assert list(ran.json["warnings"][0]) == ["kind", "path", "line", "message", "target"]


def test_a_value_that_is_wrong_gives_the_request_and_exit_code_2(hpcplane, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"#SBATCH -t soon\ntrue\n")))
    ran = hpcplane("convert", "-", "--cluster", "lab")
    assert (ran.code, "wall_time: soon" in ran.out) == (2, True)
    assert "line 1: --time -> job.wall_time" in ran.err


def test_a_missing_file_is_a_usage_error(hpcplane):
    ran = hpcplane("convert", "absent.yaml", "--json")
    assert (ran.code, ran.json["error"]["reason"]) == (2, "USAGE")
