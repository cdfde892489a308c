// Sends a steward's order, and shows the answer. The server renders and escapes every answer.

import { editedCells, markStillBad, tickedIds } from "./grid.js";

const byId = (id) => document.getElementById(id);
const [form, dialog, answer, sets] = ["order", "dialog", "answer", "sets"].map(byId);
let isWorking = false;
let isDone = false;

function order() {
  const isTicked = form.elements.scope.value === "ticked";
  return {
    ids: isTicked ? tickedIds() : [],
    filter: isTicked ? null : JSON.parse(form.dataset.filter),
    seen: form.dataset.seen,
    cells: editedCells(),
    sets: [...sets.children]
      .map((set) => ({ column: set.querySelector("select").value, sql: set.querySelector("input").value }))
      .filter((set) => set.column || set.sql),
    note: byId("note").value,
    again: Boolean(byId("again")?.checked),
    reveal: "revealed" in form.dataset,
  };
}

function show(content) {
  answer.replaceChildren(content);
  if (!dialog.open) dialog.showModal();
  answer.focus();
}

const template = (id) => byId(id).content.cloneNode(true);

async function send(url) {
  if (isWorking) return;
  isWorking = true;
  show(template("working"));
  try {
    const headers = { "Content-Type": "application/json", "X-CSRF-Token": form.dataset.csrf };
    const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(order()) });
    const fragment = document.createElement("template");
    fragment.innerHTML = await response.text();
    if (!fragment.content.querySelector("[data-close]")) throw new Error("Not an answer of the console's");
    isDone = Boolean(fragment.content.querySelector("[data-done]"));
    const bad = [...fragment.content.querySelectorAll("[data-still-bad]")];
    markStillBad(new Map(bad.map((each) => [each.dataset.stillBad, each.textContent])));
    show(fragment.content);
  } catch {
    show(template("unreachable"));
  } finally {
    isWorking = false;
  }
}

function ask(id, count) {
  const question = template(id);
  question.querySelector("[data-count]").textContent = `${count.toLocaleString("en")} row${count === 1 ? "" : "s"}`;
  show(question);
}

function onSubmit(event) {
  event.preventDefault();
  const { ids, filter, cells } = order();
  const count = filter ? Number(form.dataset.matching) : ids.length;
  const unticked = filter ? 0 : Object.keys(cells).filter((id) => !ids.includes(id)).length;
  if (event.submitter === byId("dismiss") && count) return ask("confirmation", count);
  if (event.submitter === byId("redrive") && count && unticked) return ask("left-out", unticked);
  send(event.submitter.formAction);
}

function onAnswer({ target }) {
  if (target.matches("[data-close]")) dialog.close();
  if (target.matches("[data-confirm]")) send(byId("dismiss").formAction);
  if (target.matches("[data-anyway]")) send(byId("redrive").formAction);
  if (target.matches("[data-redrive]")) {
    dialog.close();
    form.requestSubmit(byId("redrive")); // It asks for the note, if there is none.
  }
}

function offerAnotherSet() {
  const last = sets.lastElementChild;
  if (!last.querySelector("select").value) return;
  const next = sets.appendChild(last.cloneNode(true));
  for (const field of next.querySelectorAll("select, input")) field.value = "";
}

if (form) {
  form.addEventListener("submit", onSubmit);
  sets.addEventListener("change", offerAnotherSet);
  answer.addEventListener("click", onAnswer);
  dialog.addEventListener("cancel", (event) => isWorking && event.preventDefault());
  dialog.addEventListener("close", () => isDone && location.reload());
  byId("rows").addEventListener("change", ({ target }) => {
    byId("ticked").textContent = `${tickedIds().length} ticked`;
    // Whoever ticks a row by hand does not mean all that match.
    if (target.checked) form.elements.scope.value = "ticked";
  });
  const hasWork = () => Object.keys(editedCells()).length || tickedIds().length;
  addEventListener("beforeunload", (event) => !isDone && hasWork() && event.preventDefault());
}
