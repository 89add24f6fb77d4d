import io
import re
from pathlib import Path

from tests.convert.samples import FILES


def test_the_manuals_commands_make_the_cluster_and_run_its_job(
    hpcplane, plane, tmp_path, monkeypatch
):
    commands = re.findall(r"(?m)^hpcplane ([^#\n]+)", Path("docs/convert.md").read_text())
    monkeypatch.chdir(tmp_path)
    Path("pcluster.yaml").write_bytes((FILES / "slurm.yaml").read_bytes())
    Path("solve.sbatch").write_bytes((FILES / "solve.sbatch").read_bytes())
    for command in commands:
        words, _, file = command.partition(">")
        if not words.startswith("local"):
            ran = hpcplane(*words.split())
            assert ran.code == 0, ran.err
            Path(file.strip() or "printed").write_text(ran.out, "utf-8")
    assert plane.cluster("tides").spec["job_templates"]["solve"]["tasks"] == 8
    assert Path("llm.yaml").exists()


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
