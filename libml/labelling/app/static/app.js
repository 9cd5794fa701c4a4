// The app: which screen is shown, and what the user's actions do.

import {Ahead} from "./ahead.js";
import {Board} from "./board.js";
import {$, counted, number, pressed, question, say, setText} from "./dom.js";
import {editClass} from "./editing.js";
import {listen, showKeys} from "./keys.js";
import {Link, Refusal} from "./link.js";
import {NO_CLASS} from "./names.js";
import {Palette} from "./palette.js";
import * as panels from "./panels.js";
import {TAGS} from "./pile.js";
import {Rounds} from "./rounds.js";
import {TagBoard} from "./tags.js";
import {tools} from "./tools.js";

const TABS = {round: "label", these: "label", browse: "browse", similar: "browse", search: "browse", doubtful: "review", copies: "review", junk: "review", sample: "check", check: "check", finish: "finish"};
const HINTS = {
  browse: "Confirm a page that is right. Select any image that does not belong, and give it its class.",
  doubtful: "Similar images speak against these labels. Confirm those that are right, and change the others.",
  copies: "The images of each group seem to show the same picture.",
  junk: "These may be junk, or a class that has no name yet. Select those that are junk, and press - for no class.",
  search: "Select those that you were looking for, and give them their label.",
  guessed: "Click any image that is in the wrong group, and give it its class. Then confirm the rest.",
  open: "Click the images of one class, type its name, and press Enter.",
  sample: "Give each image its class, the hard ones too. A skipped one counts as a mistake of the model's.",
};
const TAG_HINTS = {
  sample: "Give each image all of its tags, or press - for none, and confirm. A skipped one counts as a mistake.",
  guessed: "Click a tag to switch it on or off. To add others, select images and type them. Then confirm.",
  open: "Click the images that share a tag, type it, and press Enter. Confirm once they have all of theirs.",
};
const NOTHING = {doubtful: "No label looks doubtful.", copies: "No copies were found.", junk: "Nothing looks like junk.", browse: "There are no such images in this class."};
const FEW = 40;  // Until so many images have all their tags, a round waits for the model to learn from the last.
if (TAGS) Object.assign(HINTS, TAG_HINTS, {browse: TAG_HINTS.guessed});
document.body.classList.toggle("tags", TAGS);

let status = {ready: 0}, place = {kind: "opening"}, panel = null, drawnPanel = "";
let turn = 0;  // Counts screens, so that a late page does not replace a newer one.
let notice = null, steps = {done: [], undone: []};  // This page's answers, to show an undo at once.

const shown = () => board.tiles.map(tile => tile.card.id);
const board = new (TAGS ? TagBoard : Board)($("board"), {
  tags: () => palette.names(),
  picture: (id, large) => `${large ? "large" : "small"}/${id}`, answer, changed: () => { drawFoot(); drawLink(); lookAhead(); },
  short: (name, room) => palette.short(name, room), tell,
  similar: card => place.kind === "sample" ? tell("A check shows no guesses, and so no similar images.") : show({kind: "similar", images: [card.id], like: card.name}),
});
const palette = new Palette($("palette"), {give, canGive, mayAdd, rename, browse, noun: TAGS ? "tag" : "class", edit: name => editClass(name, palette.names(), {rename, remove, short: palette.short, split: !TAGS && split})});
const link = new Link({shown, heard, changed: drawLink, refused: (text, wasChange) => tell(`${text}${wasChange ? " That change was not made." : ""}`, true)});
const rounds = new Rounds(() => ({count: capacity(0.78), shown: TABS[place.kind] === "label" ? shown() : [], fitted: status.fitted, edits: status.edits, ready: status.ready}));
const ahead = new Ahead(() => [status.version, status.fitted, status.ready]);

// About how many images fit on the screen. Groups need more room than one grid.
function capacity(share) {
  const side = parseFloat(getComputedStyle(document.body).getPropertyValue("--tile")), box = document.querySelector("main");
  const [extra, above] = TAGS ? [81, 110] : share < 1 ? [74, 10] : [27, 110];
  if (TAGS) share = 1;
  return Math.max(Math.round(share * Math.floor((box.clientWidth - 40) / (side + 3)) * Math.floor((box.clientHeight - above) / (side + extra))), 4);
}

// Screens.

function go(tab) {
  if (tab === "label") return place.kind === "round" && !panel ? board.grid.focus() : nextRound();
  if (tab === "review") return show({kind: "doubtful"});
  if (tab === "browse") return browse(usualClass());
  place = {kind: tab};
  turn++;
  present([], () => panels[tab](status, {go, draw: count => show({kind: "sample", count}), finish: (copies, small) => link.act({do: "finish", copies, small})}));
}

const usualClass = () => palette.names().includes(place.name) ? place.name : palette.names()[0] ?? NO_CLASS;
const whole = wanted => ({start: 0, count: capacity(["browse", "search"].includes(wanted.kind) ? 1 : 0.78), ...wanted});

function lookAhead() {
  if (!status.ready || link.waiting.length || link.lost) return;
  if (!board.lens.hidden && place.kind !== "sample") ahead.prepare("similar", whole({kind: "similar", images: [board.cursor.card.id]}));
  if (TABS[place.kind] === "browse") ahead.prepare("next", {...place, start: place.start + board.tiles.length});
}

function browse(name) { return show({kind: "browse", name, order: "surest"}); }
function split(name) { return show({kind: "browse", name, order: "looks", splitting: true}); }

async function fetched(wanted, request) {
  const mine = ++turn;
  document.body.ariaBusy = true;
  const slow = setTimeout(() => mine === turn && say("Looking…"), 60);
  try {
    let page = await request();
    for (; page.wait && mine === turn; page = await request()) {
      place = {...wanted, total: 0};
      present([], () => panels.looking(status));
      document.body.ariaBusy = true;
      await new Promise(resolve => setTimeout(resolve, 250));
    }
    if (mine === turn) return place = {...wanted, total: page.total, start: page.start ?? wanted.start, order: page.order}, page;
  } catch (error) {
    if (!(error instanceof Refusal)) return;
    if (mine === turn && panel) present([], () => panels.notice("That did not work", error.message, ["Go on labelling", () => go("label")]));
    else tell(error.message, true);
  } finally {
    clearTimeout(slow);
    if (mine === turn) document.body.ariaBusy = false;
  }
}

// The `same` page is only drawn again, and keeps what the user has selected and typed.
async function show(wanted, same = false) {
  wanted = whole(wanted);
  const page = await fetched(wanted, () => link.settled().then(() => ahead.take({...wanted, kind: wanted.kind === "sample" ? "check" : wanted.kind})));
  if (!page) return;
  if (!page.groups.length && wanted.start) return show({...wanted, start: Math.max(wanted.start - wanted.count, 0)});
  present(page.groups, () => panels.notice(NOTHING[wanted.kind] ?? "There is nothing to show.", status.whole ? "" : "Some images are not ready yet.", ["Go on labelling", () => go("label")]), same);
}

async function nextRound() {
  const skipped = place.kind === "round" ? board.open().map(tile => tile.card.id) : [];
  const answered = new Set(board.tiles.filter(tile => tile.label).map(tile => tile.card.id));
  const fresh = TAGS && status.finished < FEW;
  const page = await fetched({kind: "round"}, () => fresh ? link.settled().then(() => rounds.take(skipped, true)) : rounds.take(skipped));
  // At the end of a pile, a round can only repeat images of the last one.
  const groups = page?.groups.map(group => ({...group, cards: group.cards.filter(card => !answered.has(card.id))})).filter(group => group.cards.length);
  if (groups) present(groups, () => status.pending
    ? panels.notice("Only the check is left", "", ["Go on with it", () => go("check")])
    : panels.notice(status.whole ? "Every image has your answer" : "More images are on their way", "", status.whole ? ["Finish", () => go("finish")] : ["Look again", nextRound]));
}

// The groups, or if there are none the panel.
function present(groups, instead, same = false) {
  board.flush();
  if (!same) palette.clear();
  const focused = $("tools").contains(document.activeElement) && document.activeElement.matches(":focus-visible") && document.activeElement.ariaLabel;
  panel = groups.length ? null : instead;
  notice = null;
  steps = {done: [], undone: []};
  document.body.ariaBusy = false;
  $("board").hidden = Boolean(panel);
  $("tools").hidden = !["browse", "review"].includes(TABS[place.kind]);
  if (!$("tools").hidden) $("tools").replaceChildren(...tools({...place, shown: groups.flatMap(group => group.cards).length}, [...palette.names(), NO_CLASS].map(name => [name, palette.short(name, 22)]), turnPage, {...status, drop}));
  if (focused) [...$("tools").children].find(one => one.ariaLabel === focused)?.focus();
  for (const tab of new Set(Object.values(TABS))) $(tab).ariaCurrent = TABS[place.kind] === tab ? "page" : null;
  board.show(groups, same);
  drawPanel();
  // A button that was reached by Tab would keep Enter and Space for itself.
  if (document.activeElement.matches("nav button, #next, .count")) (panel ? $("panel") : board.grid).focus();
  link.hurry();
}

// Images that were answered for have left some lists, which moves the rest up.
function turnPage({onward, ...change}) {
  const leaves = ["doubtful", "junk"].includes(place.kind) || ["surest", "unsure"].includes(place.order);
  const gone = board.tiles.filter(({label}) => label && (leaves || (place.kind === "browse" && label !== place.name))).length;
  const {count, ...rest} = place;
  return show({...rest, ...change, ...onward && {start: place.start + board.tiles.length - gone}});
}

function next() {
  if (panel || document.body.ariaBusy === "true" || !board.confirmAll()) return;
  if (TABS[place.kind] === "label") nextRound();
  else if (place.kind === "sample") go("check");
  else turnPage({onward: true});
}

// Changes.

function canGive() {
  if (panel) tell(`Go to Label to give images a ${palette.noun}.`);
  return !panel && board.canGive();
}

function give(name, off) { board.give(name, off); }

// A new tag is not known for the images that were done before it.
async function mayAdd(name) {
  const check = status.checked || status.pending ? " The check ends, and you will need a new one." : "";
  return !status.finished || question(`Add the tag “${name}”?`,
    `You finished ${counted(status.finished, "image")} without it. They keep their tags, but count as unfinished until you have confirmed them again.${check}`,
    [["Add the tag", true]]);
}

function answer(answers) {
  const isSplit = place.splitting && [...answers.values()].some(name => name !== place.name && name !== NO_CLASS);
  const before = steps.labels ?? new Map(board.tiles.map(({card}) => [card.id, card.label]));
  if (!TAGS) steps = {done: [...steps.done, {before, after: steps.labels = new Map([...before, ...answers]), first: [...answers.keys()][0]}], undone: [], labels: steps.labels};
  notice = null;
  link.act({do: isSplit ? "split" : "answer", old: place.name, version: status.version, answers: Object.fromEntries(answers), blind: place.kind === "sample"});
  place.splitting &&= !isSplit;
  const added = [...new Set([...answers.values()].flatMap(one => TAGS ? Object.keys(one) : one))].filter(name => name !== NO_CLASS && !palette.names().includes(name));
  const slot = () => [...Array(palette.classes.length + 1).keys()].find(one => !palette.classes.some(other => other.slot === one));
  for (const name of added) palette.set([...palette.classes, {name, slot: slot()}], status.none.count);
}

function rename(old, name) {
  const merge = name === NO_CLASS || palette.names().includes(name);
  if (!merge) palette.set(palette.classes.map(one => one.name === old ? {...one, name} : one), status.none.count);
  if (place.name === old) place.name = name;
  change({do: "rename", old, new: name, merge});
}

function remove(old) { change({do: "remove", old}); }

async function drop(wanted) {
  await change({do: "copies", drop: wanted});
  show(place, true);
}

function change(request) {
  steps = {done: [], undone: []};
  return link.act(request);
}

// An undo is never out of sight: its images are shown, or else it is named.
async function step(kind) {
  const [from, to] = kind === "undo" ? [steps.done, steps.undone] : [steps.undone, steps.done], own = from.pop();
  if (own) {
    to.push(own);
    steps.labels = kind === "undo" ? own.before : own.after;
    board.update(card => steps.labels.get(card.id));
    board.pointAt(own.first);
  }
  const {changed} = await link.act({do: kind}) ?? {};
  if (!changed) return;
  if (changed.images.some(id => !shown().includes(id))) await show({kind: "these", images: changed.images});
  tell(`${kind === "undo" ? "Undone" : "Done again"}: ${changed.text}.`);
}

// What the server says.

function heard(now) {
  const before = status;
  if (now.edits !== before.edits) board.flush();  // Its class is named as before.
  if (link.waiting.length) return;
  status = now;
  document.title = `${now.name} · fewlabels`;
  setText($("title"), now.name);
  if (!now.ready) return present([], () => panels.opening(status, {subfolders: classes => link.act({do: "subfolders", classes})}));
  palette.set(now.classes, now.classes.length ? now.none.count : now.none.answers);
  // On a card that is up for a second look, only a newer answer counts.
  const labelOf = card => {
    const [label, times, marks] = now.said[card.id] ?? [card.label, 0, card.marks];
    card.marks = marks;
    return times <= card.times ? null : label;
  };
  board.update(labelOf);
  if (!board.unrecorded) steps.labels = new Map(board.tiles.map(tile => [tile.card.id, tile.label]));
  drawStanding();
  drawPanel();
  if (!before.ready) {
    document.body.classList.remove("opening");
    go(now.given ? "review" : now.pending && now.whole ? "check" : "label");
  } else if (now.edits !== before.edits && !panel && place.kind !== "sample") {
    const isGone = place.kind === "browse" && ![...palette.names(), NO_CLASS].includes(place.name);
    show(TABS[place.kind] === "label" || isGone ? {kind: "these", images: shown()} : place, true);  // Its guesses have old names.
  } else if (now.ready !== before.ready && panel && place.kind in NOTHING) {
    show(place);
  } else {
    rounds.prepare()?.catch(() => {});
  }
}

// Drawing.

function tell(text, isProblem = false) {
  notice = {text, isProblem, selected: board.selected().length};
  drawFoot();
}

function drawFoot() {
  const open = board.open().length, guessed = board.guessed().length, selected = board.selected().length, {kind} = place;
  const hint = panel ? "" : selected ? `${counted(selected, "image")} selected. Pick a ${palette.noun}, or type its name.`
    : !board.lens.hidden ? `Pick a ${palette.noun} for this image, or type its name.`
    : place.splitting ? `Select images that belong apart from “${place.name}”, and type the name of their new class.`
    : kind === "sample" ? `${number(board.tiles.length - open)} of ${number(board.tiles.length)}. ${open ? HINTS.sample : "The sample is done."}`
    : HINTS[kind] ?? (guessed ? HINTS.guessed : open ? HINTS.open : "All of these are done.");
  if (selected !== notice?.selected && !notice?.isProblem) notice = null;
  say(notice?.text ?? hint, notice?.isProblem);
  $("next").hidden = Boolean(panel);
  $("stop").hidden = !(kind === "sample" && guessed);
  $("next").className = guessed || !open ? "main" : "";
  setText($("next"), guessed ? `Confirm ${number(guessed)} and go on` : kind === "sample" ? (open ? "Stop for now" : "See the result") : open ? "Skip the rest" : "Go on");
}

function drawStanding() {
  const {sure, answered, partly, whole, ready, total, advice, settled, verdict, stale} = status;
  const seen = Math.min(ready + (status.step?.[0] === "features" ? status.step[1] : 0), total);
  const standing = sure * ready > answered + 0.5 ? `The model is sure of ${Math.floor(100 * sure)}% of ${number(ready)} images.` : `${counted(ready, "image")} in all.`;
  $("sure").value = whole ? sure : seen / total;
  setText($("standing"), `${counted(answered, "answer")}${partly ? `, and ${number(partly)} with only some of their tags` : ""}. ${whole ? standing : `First pass: ${number(seen)} of ${number(total)} images.`}`);
  setText($("advice"), !whole ? `You can work on the ${number(ready)} that are ready.` : settled && !verdict ? `${advice} Go on to Check.` : advice);
  $("far").classList.toggle("settled", whole && settled);
  $("check").classList.toggle("due", whole && settled && (!verdict || stale));
}

function drawPanel() {
  const nodes = panel?.().filter(Boolean) ?? [], text = nodes.map(node => node.outerHTML).join("");
  $("panel").hidden = !panel;
  if (drawnPanel !== (drawnPanel = text)) $("panel").replaceChildren(...nodes);
}

function drawLink() {
  const unsaved = link.waiting.filter(one => one.change).length + board.unrecorded;
  setText($("saved"), link.lost ? "Offline" : unsaved ? "Saving…" : "Saved");
  $("undo").disabled = link.lost || !(status.undo || steps.done.length || board.unrecorded);
  $("redo").disabled = link.lost || !(steps.undone.length || (status.redo && !unsaved));
  $("alarm").hidden = !link.lost;
  for (const part of [$("board"), $("panel"), $("tools"), $("palette"), $("next")]) part.inert = link.lost;
  setText($("alarm"), "The server cannot be reached. "
    + (unsaved ? `Your last ${unsaved > 1 ? `${unsaved} changes are` : "change is"} not saved yet, but all before that is. ` : "Everything that you did is saved. ")
    + "If a connection has dropped, this page goes on when it is back. If the command has stopped, run it again and open its new address.");
}

function resize() {
  const sides = ["", "176px", "264px"], {style} = document.documentElement;
  style.setProperty("--tile", sides[(sides.indexOf(style.getPropertyValue("--tile")) + 1) % sides.length]);
  board.sight.pause();
}

const unlessLost = action => () => link.lost || action();
const actions = {give, next, tell, stop: () => go("check"), undo: unlessLost(() => step("undo")), redo: unlessLost(() => step("redo")), keys: showKeys, size: resize};
for (const id of ["undo", "redo", "next", "stop", "keys", "size"]) $(id).onclick = pressed(actions[id]);
for (const tab of new Set(Object.values(TABS))) $(tab).onclick = pressed(unlessLost(() => go(tab)));
$("browse").onpointerenter = $("browse").onfocus = () => status.ready && ahead.prepare("browse", whole({kind: "browse", name: usualClass(), order: "surest"}));
$("search").onsubmit = event => {
  event.preventDefault();
  const words = $("words").value.trim();
  if (!words || link.lost) return;
  if (place.kind === "sample") return tell("A check shows no guesses, and so has no search.");
  $("words").blur();
  show({kind: "search", words});
};
listen(board, palette, actions, () => !panel && !link.lost);
// For programs that drive the page: whether the model has caught up, and the next round is there.
window.isIdle = () => Boolean(status.ready) && !link.waiting.length && !board.unrecorded && status.fitted === status.version && rounds.ready && document.body.ariaBusy !== "true";
link.run(() => !status.ready || status.fitted !== status.version || status.finish?.busy);
