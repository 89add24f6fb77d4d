// The page reads well without this. It adds the filter, and opens the cluster that a link names.
const clusters = [...document.querySelectorAll(".cluster")];

document.getElementById("filter")?.addEventListener("input", (event) => {
  const words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const cluster of clusters) {
    cluster.hidden = !words.every((word) => cluster.dataset.words.includes(word));
  }
  const shown = clusters.filter((cluster) => !cluster.hidden).length;
  document.getElementById("matches").value = words.length ? `${shown} of ${clusters.length}` : "";
});

function openLinked() {
  const linked = clusters.find((cluster) => `#${cluster.id}` === location.hash);
  if (linked) linked.open = true;
}
addEventListener("hashchange", openLinked);
openLinked();
