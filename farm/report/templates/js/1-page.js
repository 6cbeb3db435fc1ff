// Filtering, sorting and the tips of charts. Everything else on a page works without this script.
"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

const wordsOf = (text) => text.toLowerCase().split(/[\s,:[\]()]+/).filter(Boolean);
// These never match as part of a longer word: "accept" is a verdict, and "acceptance" is not.
const VERDICTS = ["accept", "passed", "failed", "new", "down", "known"];

function enableFilter(bar) {
  const [search, problemsOnly] = all("input", bar);
  const items = all("[data-find]");
  const counted = all("[data-counted]");
  let words, known;

  function apply() {
    words ??= items.map((item) => wordsOf(item.dataset.find));
    known ??= new Set([...VERDICTS, ...words.flat()]);
    // A word that is a whole name on this page means that name: imx-1 is not imx-10.
    const wanted = wordsOf(search.value).map((word) =>
      known.has(word) ? (own) => own === word : (own) => own.includes(word),
    );
    items.forEach((item, number) => {
      const fine = ["good", "none"].includes(item.dataset.tone);
      item.hidden = (problemsOnly.checked && fine) || !wanted.every((test) => words[number].some(test));
    });
    const filtering = wanted.length > 0 || problemsOnly.checked;
    document.querySelector("main").classList.toggle("filtering", filtering);
    all(".grid table").forEach(hideEmptyLines);
    for (const group of all("[data-sifted], .tools ~ .problems")) {
      group.hidden = !group.querySelector("[data-find]:not([hidden])");
      all(".more", group).forEach((more) => (more.open = filtering));
    }
    const shown = counted.filter((item) => !item.hidden).length;
    bar.querySelector("output").value = shown < counted.length ? `${shown} of ${counted.length} shown` : "";
  }

  // The filter is kept with the page's place in the browser's history, so that Back finds it as it was.
  const remember = () => history.replaceState([search.value, problemsOnly.checked], "");
  if (Array.isArray(history.state)) {
    [search.value, problemsOnly.checked] = history.state;
    apply();
  }
  bar.hidden = false;
  bar.addEventListener("input", () => (apply(), remember()));
  addEventListener("hashchange", remember);
}

function hideEmptyLines(table) {
  const usedColumns = new Set([0]);
  for (const row of table.tBodies[0].rows) {
    const used = [...row.cells].filter((cell) => cell.querySelector(".cell:not([hidden])"));
    used.forEach((cell) => usedColumns.add(cell.cellIndex));
    row.hidden = used.length === 0;
  }
  for (const row of table.rows) {
    [...row.cells].forEach((cell, column) => (cell.hidden = !usedColumns.has(column)));
  }
}

// A cell with several figures sorts by its smallest on the way up, and by its largest on the way down.
function sortKey(cell, pick) {
  const keys = [cell, ...all("[data-sort]:not([hidden])", cell)].map((item) => item.dataset.sort);
  const given = keys.filter((key) => key !== undefined);
  if (given.length === 0) return cell.textContent.trim();
  const numbers = given.filter(Boolean).map(Number).filter(Number.isFinite);
  return numbers.length ? pick(...numbers) : given[0];
}

const collator = new Intl.Collator(undefined, { numeric: true });

// Cells with no figure come last in both directions.
function compare(a, b, sign) {
  if (a === "" || b === "") return (a === "") - (b === "");
  return sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
}

// A heading's clicks go round: ascending, descending, and the order that the page came in.
function enableSort(table) {
  const body = table.tBodies[0];
  const original = [...body.rows];
  const headings = all("thead th", table);
  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const order = { null: "ascending", ascending: "descending" }[heading.getAttribute("aria-sort")];
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      const pick = order === "descending" ? Math.max : Math.min;
      const keyed = original.map((row) => [sortKey(row.cells[column], pick), row]);
      if (order) {
        heading.setAttribute("aria-sort", order);
        keyed.sort(([a], [b]) => compare(a, b, order === "ascending" ? 1 : -1));
      }
      body.append(...keyed.map(([, row]) => row));
    });
  });
}

// A link must reach its case even when the filter hides it.
function reveal(hash) {
  for (let part = hash && document.getElementById(hash.slice(1)); part; part = part.parentElement) {
    part.hidden = false;
    if (part.matches("details")) part.open = true;
  }
}
document.addEventListener("click", (event) => reveal(event.target.closest('a[href^="#"]')?.hash ?? ""));

// A page cannot know when it is read, and a nightly job that stopped must not look like a quiet lab.
function tellAge(time) {
  const days = Math.floor((Date.now() - Date.parse(time.dateTime)) / 86400000);
  if (days >= 2) time.append(", ", Object.assign(document.createElement("b"), { textContent: `${days} days ago` }));
}

// A run's page that was mailed or copied out of its folder has no neighbours to link to.
const folder = document.querySelector("[data-folder]")?.dataset.folder;
const isAdrift = folder !== undefined && decodeURIComponent(location.pathname.split("/").at(-2)) !== folder;
if (isAdrift) {
  all("a.home").forEach((link) => link.remove());
  all('a[href]:not([href^="#"])').forEach((link) => link.replaceWith(...link.childNodes));
}

// Earlier runs whose pages were pruned, or never stored here.
const undrawn = document.querySelector("[data-undrawn]")?.dataset.undrawn ?? "";

// Gives each point of a chart a strip that tells its date and value, and leads to its run.
function addTips(chart) {
  let placed = chart; // one with no spots of its own has those of the chart before it
  while (!placed.dataset.spots) placed = placed.parentElement.previousElementSibling.querySelector(".chart");
  const labels = chart.dataset.tips.split("\n");
  const tips = placed.dataset.spots.split("\n").map((line, at) => [...line.split("\t"), labels[at]]).sort(([a], [b]) => a - b);
  delete chart.dataset.tips;
  const svg = chart.querySelector("svg"), key = chart.querySelector(".key"), legend = key.textContent;
  const make = (name, parent, attributes = {}) => {
    const element = parent.appendChild(document.createElementNS(svg.namespaceURI, name));
    Object.entries(attributes).forEach((pair) => element.setAttribute(...pair));
    return element;
  };
  const edge = (at) => (at < 1 ? -4 : at < tips.length ? (+tips[at - 1][0] + +tips[at][0]) / 2 : 604);
  tips.forEach(([, run, label], at) => {
    const date = run.replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d).*/, "$1-$2-$3 $4:$5 UTC");
    const href = chart.dataset.to.replace("*", () => encodeURIComponent(run));
    const tip = make("a", svg, run && !isAdrift && !undrawn.includes(run) ? { href, tabindex: -1 } : {});
    make("rect", tip, { x: edge(at), width: edge(at + 1) - edge(at), height: 100 });
    const text = (make("title", tip).textContent = run ? `${date}: ${label}` : label);
    tip.addEventListener("pointerenter", () => (key.textContent = text));
  });
  svg.addEventListener("pointerleave", () => (key.textContent = legend));
}
// A large lab has thousands of charts, so only those that are unfolded get their tips.
const addShownTips = (root) => all("[data-tips]:not(details:not([open]) *)", root).forEach(addTips);
document.addEventListener("toggle", (event) => addShownTips(event.target), true);
addShownTips(document);

all(".filter").forEach(enableFilter);
all("table[data-sortable]").forEach(enableSort);
all("time[datetime]").forEach(tellAge);
reveal(location.hash);
