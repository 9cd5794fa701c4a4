// The page of `fewlabels suggest --page`. Its work is kept in the browser, and saved as a table.

import {Board} from "./board.js";
import {$, counted, pressed, say, setText} from "./dom.js";
import {editClass} from "./editing.js";
import {Journal} from "./journal.js";
import {listen, showKeys} from "./keys.js";
import {NO_CLASS} from "./names.js";
import {Palette} from "./palette.js";

const work = JSON.parse($("work").textContent);
const cards = new Map(work.cards.map(card => [card.id, card]));
const journal = await Journal.open(work, () => draw());
let known = journal.read(), shownNames = null, unsaved = false;

const board = new Board($("board"), {picture: id => work.pictures[id], answer, changed, short: (name, room) => palette.short(name, room), tell: say});
const palette = new Palette($("palette"), {give, canGive: () => board.canGive(), rename, edit: name => editClass(name, palette.names(), {rename, remove, short: palette.short})});

function add(event) {
  unsaved = true;
  journal.add(event);
  draw();
}

function answer(answers) {
  const rows = work.cards.filter(card => answers.has(card.id));
  add({do: "answer", rows: rows.map(({id, name, split, row}) => ({id, name, split, row, label: answers.get(id), table: work.table, data: work.data}))});
}

function give(name) { board.give(name); }
function rename(old, name) { add({do: "rename", old, name, data: work.data}); }
function remove(old) { rename(old, ""); }

function step(kind) {
  const event = (kind === "undo" ? known.done : known.undone).at(-1);
  if (!event) return;
  add({do: kind, of: event.key});
  board.pointAt(event.rows?.[0].id);
}

function draw() {
  known = journal.read();
  const now = name => known.renamed.get(name) ?? name, labels = [...known.answers.values()].map(row => row.label);
  const names = [...new Set([...work.classes.map(now), ...labels])].filter(name => name && name !== NO_CLASS);
  const count = name => work.cards.filter(card => known.answers.get(card.id)?.label === name).length || undefined;
  const slots = journal.slots(names, known.renamed);
  palette.set(names.map(name => ({name, slot: slots.get(name), count: count(name)})), count(NO_CLASS));
  if (shownNames !== (shownNames = JSON.stringify(work.classes.map(now)))) {
    const guesses = Map.groupBy(cards.values(), card => now(card.guess));
    const untitled = work.checking ? "A random sample" : "No guess yet";
    board.show([...guesses].map(([guess, cards]) => ({guess, title: guess || untitled, cards})), board.tiles.length > 0);
  }
  board.update(card => known.answers.get(card.id)?.label);
}

function changed() {
  const open = board.open().length, total = board.tiles.length, guessed = board.guessed().length;
  setText($("count"), `${total - open} of ${total} done`);
  Object.assign($("progress"), {max: total, value: total - open});
  $("undo").disabled = !(known.done.length || board.unrecorded);
  $("redo").disabled = !known.undone.length;
  $("next").hidden = !work.cards.some(card => card.guess);
  $("next").disabled = !guessed;
  $("save").className = open ? "" : "main";
  say(journal.problem || (!open ? "All are done. Save the table."
    : board.selected().length ? `${counted(board.selected().length, "image")} selected. Pick a class, or type its name.`
    : work.checking ? "This sample measures accuracy. Answer for every image, the hard ones too."
    : guessed ? "Select the images that are in the wrong group, and give them their class. Confirm the rest."
    : "Click the images of one class, type its name, and press Enter."), Boolean(journal.problem));
}

function save() {
  const cell = text => `"${(/^[=+\-@\t\r]/.test(text) ? "'" : "") + `${text}`.replaceAll('"', '""')}"`;
  const own = work.cards.map(card => ({...card, label: known.answers.get(card.id)?.label ?? "", table: work.table}));
  // The page may have been made again, with other images.
  const nameOf = table => table.slice(0, table.lastIndexOf("#"));
  const earlier = [...known.answers.values()].filter(row => !cards.has(row.id) && row.data === work.data && nameOf(row.table) === nameOf(work.table));
  const renamed = JSON.stringify(Object.fromEntries(work.classes.filter(name => known.renamed.has(name)).map(name => [name, known.renamed.get(name)])));
  const rows = [...own, ...earlier].map(row => [row.name, row.label, row.split, row.row, row.table, renamed === "{}" ? "" : renamed]);
  const text = [work.header, ...rows].map(row => row.map(cell).join(",") + "\n").join("");
  Object.assign(document.createElement("a"), {href: URL.createObjectURL(new Blob(["\ufeff" + text], {type: "text/csv"})), download: work.file}).click();
  unsaved = false;
  const also = earlier.length ? ` It also has ${counted(earlier.length, "answer")} from an earlier version of this page.` : "";
  say(`Your browser is saving ${work.file}. Give it to fewlabels as the data set.${also}`);
}

const actions = {give, tell: say, undo: () => step("undo"), redo: () => step("redo"), next: () => board.confirmAll(), save, keys: showKeys};
for (const id of ["undo", "redo", "next", "save", "keys"]) $(id).onclick = pressed(actions[id]);
listen(board, palette, actions);
window.onbeforeunload = event => { if (journal.problem && unsaved) event.preventDefault(); };
draw();
board.pointAt(board.open()[0]?.card.id);
