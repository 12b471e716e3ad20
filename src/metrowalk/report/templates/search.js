"use strict";
const search = document.getElementById("search");
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const rows = [...document.querySelectorAll("tbody tr")].map((row) => [row, folded(row.cells[0].textContent)]);

search.addEventListener("input", () => {
  const wanted = folded(search.value.trim());
  rows.forEach(([row, name]) => (row.hidden = !name.includes(wanted)));
  const count = rows.filter(([row]) => !row.hidden).length;
  document.getElementById("found").textContent = wanted ? `${count} of ${rows.length}` : `${rows.length} rows`;
});
