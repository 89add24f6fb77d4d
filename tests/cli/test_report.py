import html
import json
import os
import re
import subprocess

import pytest

from hpcplane.cli.report.page import render
from hpcplane.client import Client
from hpcplane.sandbox.cloud.calls import ApiError
from tests.support.plane import Plane
from tests.support.programs import program

MARKUP = "</style></script></title><img src=x><script>document.title='ran'</script>\"'&amp;"
LONGEST = "w" * 63
SMALL = {"network": {"zones": ["us-east-1a"], "internet": "public"}}

# Runs beside the pages, each in a frame, and leaves what it saw in the document.
PROBE = """
addEventListener("load", () => {
  const seen = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const page = frame.contentDocument, view = frame.contentWindow;
    const all = (selector) => [...page.querySelectorAll(selector)];
    const shown = (selector) => all(selector).filter((each) => each.checkVisibility());
    const facts = seen[frame.id] = {names: shown("h2").map((each) => each.textContent)};
    facts.diagrams = shown("svg").length;
    if (facts.diagrams) all("details").forEach((each) => each.open = true);
    const filter = page.getElementById("filter");
    if (filter) {
      filter.value = "LAB-29 ready";
      filter.dispatchEvent(new Event("input"));
      facts.filtered = shown("h2").length;
    }
    const outside = (inner, outer) => {
      const [a, b] = [inner, outer].map((each) => each.getBoundingClientRect());
      return a.left < b.left - 1 || a.right > b.right + 4;
    };
    Object.assign(facts, {
      title: page.title,
      text: facts.diagrams ? page.body.innerText : "",
      foreign: all("img, [src], [href], [onerror]").length + all("script").length - 1,
      sideways: page.documentElement.scrollWidth > view.innerWidth,
      background: view.getComputedStyle(page.body).backgroundColor,
      bars: shown(".track i").length,
      spilled: [
        ...shown(".track i").filter((bar) => outside(bar, bar.parentNode)),
        ...shown(".box text").filter((t) => outside(t, t.parentNode.querySelector("rect"))),
      ].length,
    });
  }
  document.body.textContent = JSON.stringify(seen);
});
"""


@pytest.fixture(scope="module")
def fleet():
    """A healthy cluster, and one with long names, drift and a failure, all full of markup."""
    plane = Plane()
    plane.apply("calm", SMALL)
    queues = {LONGEST: {"fair_share": {"shares": {"physics": 3, "b" * 200: 1}}}}
    storage = {LONGEST: {"mounts": [{"path": "/" + "m" * 200}]}}
    plane.apply(LONGEST, SMALL | {"description": MARKUP, "queues": queues, "storage": storage})
    tags = [{"Key": "hpcplane:cluster", "Value": MARKUP}]
    plane.aws("ec2").create_tags(Resources=[plane.ids(LONGEST)["network.vpc"]], Tags=tags)
    plane.drift(LONGEST)

    def refuse(call, proceed):
        if call.operation == "CreateJobQueue":
            raise ApiError("ClientException", f"Refused: {MARKUP}")
        return proceed()

    plane.cloud.interceptors.append(refuse)
    failed = plane.submit({"action": "add_queue", "cluster": LONGEST, "name": "more"})
    assert failed.state == "FAILED"
    return Client(parts=(plane.store, None), clock=plane.clock).fleet()


def multiplied(fleet, count):
    calm = fleet.clusters[0]
    clusters = [calm.cluster.model_copy(update={"name": f"lab-{n:03}"}) for n in range(count - 1)]
    copies = [calm.model_copy(update={"cluster": cluster}) for cluster in clusters]
    return fleet.model_copy(update={"clusters": [*copies, fleet.clusters[1]]})


@pytest.fixture(scope="module")
def seen(fleet, tmp_path_factory):
    browser = program("chromium", "chromium-browser", "google-chrome")
    folder = tmp_path_factory.mktemp("browser")
    frames = {
        "light": (fleet, "width:1200px;color-scheme:light"),
        "dark": (fleet, "width:1200px;color-scheme:dark"),
        "phone": (fleet, "width:380px"),
        "many": (multiplied(fleet, 300), "width:1200px"),
    }
    framed = (
        f'<iframe id={name} style="{style}" srcdoc="{html.escape(render(shown))}"></iframe>'
        for name, (shown, style) in frames.items()
    )
    probe = folder / "probe.html"
    probe.write_text(f"<meta charset=utf-8><script>{PROBE}</script>{''.join(framed)}", "utf-8")
    command = [
        *(browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        *(f"--user-data-dir={folder / 'profile'}", "--dump-dom", probe.as_uri()),
    ]
    dumped = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True)
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dumped.stdout, re.DOTALL)[1]))


@pytest.mark.xdist_group("browser")
class TestInABrowser:
    def test_a_small_fleet_starts_open_with_its_trouble_first(self, seen, fleet):
        page = seen["light"]
        assert (page["names"], page["diagrams"]) == ([LONGEST, "calm"], 2)
        timelines = [each.timeline for cluster in fleet.clusters for each in cluster.operations]
        assert page["bars"] == sum(len(timeline.spans) for timeline in timelines) > 10
        assert "physics 75%" in page["text"]
        assert re.search(r"network\.vpc\s+changed\s+tags", page["text"])
        assert re.search(r"queues\.more\.job_queue\s+failed", page["text"])

    def test_what_users_and_clouds_wrote_stays_text(self, seen):
        page = seen["light"]
        assert (page["title"], page["foreign"]) == ("hpcplane fleet", 0)
        assert f"\n{MARKUP}\n" in page["text"]
        assert f"Refused: {MARKUP}" in page["text"]

    def test_the_longest_names_spill_out_of_nothing(self, seen):
        spills = {name: (page["sideways"], page["spilled"]) for name, page in seen.items()}
        assert spills == dict.fromkeys(seen, (False, 0))

    def test_it_follows_the_colour_scheme(self, seen):
        light, dark = (re.findall(r"\d+", seen[name]["background"]) for name in ("light", "dark"))
        assert max(map(int, dark)) < 50 < 200 < min(map(int, light))

    def test_300_clusters_start_closed_and_can_be_filtered(self, seen):
        page = seen["many"]
        assert (len(page["names"]), page["names"][0], page["diagrams"]) == (300, LONGEST, 0)
        assert page["filtered"] == len(range(290, 299))


def test_report_shows_a_running_operation_and_none_of_a_deleted_namesake(hpcplane, plane, tmp_path):
    file = tmp_path / "fleet.html"
    assert hpcplane("report", "--output", file, "--json").json["clusters"] == []
    plane.apply("lab", SMALL, idempotency_key="of-the-namesake")
    plane.succeed("delete_cluster", "lab")
    plane.send({"action": "apply_cluster", "cluster": "lab", "spec": {"queues": {"cpu": {}}}})
    plane.run(latest=plane.now + 30)
    ran = hpcplane("report", "lab", "--output", file, "--json")
    assert ran.json == {"file": str(file), "clusters": ["lab"]}
    page = file.read_text(encoding="utf-8")
    assert '<code>network.nat_gateway</code><div class="track">' in page
    assert "of-the-namesake" not in page


def test_storage_that_is_being_removed_is_drawn_as_changing(hpcplane, plane, tmp_path):
    home = {"retain": False, "mounts": [{"path": "/home"}]}
    plane.apply("lab", SMALL | {"storage": {"home": home}})
    plane.send({"action": "unmount_nas", "cluster": "lab", "name": "home", "delete_data": True})
    plane.run(until=lambda: any(each.state != "READY" for each in plane.cluster("lab").resources))
    assert hpcplane("report", "--output", tmp_path / "a.html").code == 0
    assert '<g class="box busy"' in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_report_says_when_it_leaves_operations_out(hpcplane, plane, tmp_path):
    for key in ("first-key", "second-key"):
        plane.apply("lab", SMALL, idempotency_key=key)
    hpcplane("report", "--output", tmp_path / "a.html", "--operations", 1)
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    found = [words in page for words in ("first-key", "second-key", "hpcplane history lab")]
    assert found == [False, True, True]


@pytest.mark.parametrize(
    ("name", "clusters", "code"), [("a.yaml", [], 2), ("no/a.html", [], 2), ("a.html", ["no"], 1)]
)
def test_a_report_that_cannot_be_made_writes_nothing(
    hpcplane, plane, tmp_path, name, clusters, code
):
    assert hpcplane("report", *clusters, "--output", tmp_path / name).code == code
    assert not (tmp_path / name).exists()
