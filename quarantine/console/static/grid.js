// The table of rows: moving about it by keyboard, ticking rows and editing cells in place.

const edits = new Map(); // cell -> { text, original }. A cell that is not here is never sent.
const tickOf = (row) => row.querySelector("input[type=checkbox]");
const table = document.getElementById("rows");
const rows = [...(table?.tBodies[0].rows ?? [])];
const tickPage = document.getElementById("tick-page");
let current = table?.querySelector("td.failing") ?? rows[0]?.cells[0];

export const tickedIds = () => rows.filter((row) => tickOf(row)?.checked).map((row) => row.dataset.id);

export function editedCells() {
  const cells = {};
  for (const [cell, { text }] of edits) (cells[cell.parentElement.dataset.id] ??= {})[cell.dataset.column] = text;
  return cells;
}

export function markStillBad(reasons) {
  for (const row of rows) {
    row.classList.toggle("still-bad", reasons.has(row.dataset.id));
    row.querySelector(".why").dataset.after = reasons.get(row.dataset.id) ?? "";
  }
}

const announce = () => table.dispatchEvent(new Event("change", { bubbles: true }));

function shown(text) {
  const node = document.createElement(text ? "span" : "i");
  node.className = text ? "value" : "null";
  node.textContent = text || "null";
  return node;
}

function write(cell, text) {
  edits.set(cell, { text, original: edits.get(cell)?.original ?? cell.firstElementChild });
  cell.firstElementChild.replaceWith(shown(text));
  cell.classList.add("edited");
  tickOf(cell.parentElement).checked = true;
  announce();
}

function undo(cell) {
  if (!edits.has(cell)) return;
  cell.firstElementChild.replaceWith(edits.get(cell).original);
  cell.classList.remove("edited");
  edits.delete(cell);
  if (!cell.parentElement.querySelector(".edited")) tickOf(cell.parentElement).checked = false;
  announce();
}

function edit(cell) {
  if (!cell.dataset.column || cell.querySelector("textarea")) return;
  const editor = document.createElement("textarea");
  const visible = "masked" in cell.dataset ? "" : (cell.querySelector(".value")?.textContent ?? "");
  editor.value = edits.get(cell)?.text ?? visible;
  // A textarea rewrites line breaks, so a change is judged against what it held at first.
  const opened = editor.value;
  editor.rows = Math.min(opened.split("\n").length, 6);
  editor.spellcheck = false;
  editor.setAttribute("aria-label", `${cell.dataset.column} of ${cell.parentElement.dataset.id}`);
  editor.addEventListener("blur", () => {
    if (!document.hasFocus()) return; // The steward is copying from another window.
    editor.remove();
    if (editor.value !== opened) write(cell, editor.value);
  });
  editor.addEventListener("keydown", (event) => {
    if (event.isComposing || !(event.key === "Escape" || (event.key === "Enter" && !event.shiftKey))) return;
    if (event.key === "Escape") editor.value = opened;
    event.preventDefault();
    cell.focus();
  });
  cell.append(editor);
  editor.focus();
  editor.select();
}

// A range from a spreadsheet fills as many cells. One whose text holds line breaks or tabs comes in quotes.
function onPaste(event) {
  const start = document.activeElement;
  const text = event.clipboardData.getData("text/plain").replace(/\r?\n$/, "");
  if (!start.matches("td[data-column]") || !text) return;
  event.preventDefault();
  let [row, at] = [start.parentElement, start.cellIndex];
  for (const [, quoted, plain, end] of text.matchAll(/(?:"((?:[^"]|"")*)"|([^\t\r\n]*))(\t|\r\n?|\n|$)/g)) {
    const cell = row?.cells[at];
    if (cell?.dataset.column) write(cell, quoted?.replaceAll('""', '"') ?? plain);
    if (!end) break;
    [row, at] = end === "\t" ? [row, at + 1] : [row?.nextElementSibling, start.cellIndex];
  }
}

function onKey(event) {
  const cell = event.target.closest("td");
  if (event.target.matches("textarea") || event.ctrlKey || event.metaKey || event.altKey) return;
  const row = cell.parentElement;
  const actions = {
    ArrowLeft: () => cell.previousElementSibling?.focus(),
    ArrowRight: () => cell.nextElementSibling?.focus(),
    ArrowUp: () => row.previousElementSibling?.cells[cell.cellIndex].focus(),
    ArrowDown: () => row.nextElementSibling?.cells[cell.cellIndex].focus(),
    Home: () => row.cells[0].focus(),
    End: () => row.lastElementChild.focus(),
    Enter: () => (cell.querySelector("a") ? cell.querySelector("a").click() : edit(cell)),
    F2: () => edit(cell),
    Escape: () => undo(cell),
    Delete: () => cell.dataset.column && write(cell, ""),
    " ": () => tickOf(row)?.click(),
  };
  if (event.key === " " && event.target !== cell) return; // A checkbox ticks itself.
  if (Object.hasOwn(actions, event.key)) {
    event.preventDefault();
    actions[event.key]();
  } else if (event.key.length === 1) {
    edit(cell); // The key then lands in the editor.
  }
}

if (table) {
  const body = table.tBodies[0];
  // The whole grid is one stop for Tab, on the first failing cell.
  for (const cell of body.querySelectorAll("td")) cell.tabIndex = cell === current ? 0 : -1;
  body.addEventListener("focusin", (event) => {
    current.tabIndex = -1;
    current = event.target.closest("td");
    current.tabIndex = 0;
  });
  body.addEventListener("keydown", onKey);
  document.addEventListener("paste", onPaste);
  body.addEventListener("click", (event) => {
    const cell = event.target.closest("td");
    if (cell) edit(cell);
  });
  tickPage?.addEventListener("change", () => {
    for (const tick of rows.map(tickOf).filter(Boolean)) tick.checked = tickPage.checked;
  });
}
