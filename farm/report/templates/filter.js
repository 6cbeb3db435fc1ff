// Filtering and sorting. Everything else on a page works without this script.
"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function enableFilter(bar) {
  const [search, problemsOnly] = all("input", bar);
  const items = all("[data-find]");
  const counted = all("[data-counted]");
  bar.hidden = false;
  bar.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const item of items) {
      const text = item.dataset.find.toLowerCase();
      const fine = ["good", "none"].includes(item.dataset.tone);
      item.hidden = (problemsOnly.checked && fine) || !words.every((word) => text.includes(word));
    }
    all(".grid table").forEach(hideEmptyLines);
    const shown = counted.filter((item) => !item.hidden).length;
    bar.querySelector("output").value = shown < counted.length ? `${shown} of ${counted.length} shown` : "";
  });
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

// A cell with several figures sorts by its smallest.
function sortKey(cell) {
  const keys = [cell, ...all("[data-sort]:not([hidden])", cell)].map((item) => item.dataset.sort);
  const given = keys.filter((key) => key !== undefined);
  if (given.length === 0) return cell.textContent.trim();
  const numbers = given.filter(Boolean).map(Number).filter(Number.isFinite);
  return numbers.length ? Math.min(...numbers) : given[0];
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
      const keyed = original.map((row) => [sortKey(row.cells[column]), row]);
      if (order) {
        heading.setAttribute("aria-sort", order);
        keyed.sort(([a], [b]) => compare(a, b, order === "ascending" ? 1 : -1));
      }
      body.append(...keyed.map(([, row]) => row));
    });
  });
}

// A link must reach its case even when the filter hides it.
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#case-"]');
  const details = link && document.querySelector(link.hash).closest("details");
  if (details) Object.assign(details, { hidden: false, open: true });
});

all(".filter").forEach(enableFilter);
all("table[data-sortable]").forEach(enableSort);
