// The classes, and the box that names are typed in. A class is {name, slot, count}.

import {button, element, number, question, say, setText} from "./dom.js";
import {NO_CLASS, folded, problemWith, resembling, shortener, tidied} from "./names.js";

const DIGITS = "1234567890";
const MOST_OFFERED = 3;
const LONG = 14;  // A name of more characters has a row to itself on a narrow screen.

export class Palette {
  classes = [];
  #rows = new Map();
  short = name => name;  // Fits a name into so many characters.
  #offered = "";
  #chosen = null;  // The name in the list that the arrows have gone to.
  #meant = new Map();  // What the user has said to mean by some text.

  // `give(name, off)` labels the chosen images, if `canGive()`. With tags, it takes a list of names, and
  // `mayAdd(name)` has the last word on a new one. `browse` may be missing.
  constructor(root, {give, canGive, mayAdd = () => true, rename, edit, browse, noun = "class"}) {
    Object.assign(this, {give, canGive, mayAdd, rename, edit, browse, noun});
    this.box = element("input", {id: "name", placeholder: `Type a ${noun}, then Enter`, ariaLabel: `A ${noun}'s name`,
      autocomplete: "off", autocapitalize: "off", spellcheck: false, oninput: event => this.#typed(event)});
    this.add = button("", () => this.#submit({isNew: true}), {id: "add", hidden: true});
    this.list = element("ul", {id: "classes", ariaLabel: "Classes"});
    const form = element("form", {onsubmit: event => { event.preventDefault(); this.#submit(); }}, this.box);
    root.append(form, this.add, this.list);
  }

  // A key while a name is being typed.
  pressed(event) {
    const action = event.isComposing ? null : {
      Enter: () => this.#submit({off: event.ctrlKey || event.metaKey}),
      Escape: () => this.clear(),
      ArrowDown: () => this.#choose(1),
      ArrowUp: () => this.#choose(-1),
      Tab: this.#own() !== (this.#offered || this.box.value) && (() => this.#complete()),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  set(classes, none) {
    const order = one => Math.min(one.slot, DIGITS.length);
    this.classes = classes.toSorted((a, b) => order(a) - order(b) || a.name.localeCompare(b.name, undefined, {numeric: true}));
    // A digit that is a class's name is that class's key, and one that begins a name is for typing.
    const names = this.classes.map(one => one.name), own = new Map(names.filter(n => /^\d$/.test(n)).map(n => [n, n]));
    this.keys = new Map([...this.classes.map(one => [DIGITS[one.slot], one.name]).filter(([key, name]) => key && !own.has(name)), ...own]);
    for (const name of names.filter(name => /^\d./.test(name))) this.keys.delete(name[0]);
    if (names.length + 1 !== this.#rows.size || !names.every(name => this.#rows.has(name))) this.short = shortener(names);
    this.keys.set("-", NO_CLASS);
    const keyOf = new Map([...this.keys].map(([key, name]) => [name, key]));
    const all = [{name: NO_CLASS, count: none}, ...this.classes];
    this.#rows = new Map(all.map(({name}) => [name, this.#rows.get(name) ?? this.#row(name)]));
    for (const {name, count} of all) {
      const row = this.#rows.get(name);
      setText(row.key, keyOf.get(name) ?? "");
      setText(row.count, count === undefined ? "" : number(count));
    }
    const nodes = [...this.#rows.values()].map(row => row.node);
    if (nodes.length !== this.list.children.length || nodes.some((node, n) => node !== this.list.children[n]))
      this.list.replaceChildren(...nodes);
    this.#filter();
  }

  names() { return this.classes.map(one => one.name); }

  clear() {
    this.box.value = this.#offered = "";
    this.#chosen = null;
    this.box.blur();
    this.#filter();
  }

  #row(name) {
    const key = element("kbd");
    const count = this.browse
      ? button("", () => this.browse(name), {className: "count", title: `Browse ${name}`})
      : element("span", {className: "count"});
    const pick = button(key, event => this.#giveKnown([name], event.ctrlKey || event.metaKey), {className: "pick", title: name});
    pick.append(element("span", {}, name === NO_CLASS && this.noun === "tag" ? "no tags" : name));
    const more = button("⋯", () => this.edit(name), {className: "more", ariaLabel: `Change ${name}`, title: "Rename, merge or remove"});
    more.style.visibility = name === NO_CLASS ? "hidden" : "";
    return {key, count, node: element("li", {className: name === NO_CLASS ? "none" : name.length > LONG ? "long" : ""}, pick, count, more)};
  }

  // It offers the rest of a name as an address bar does, and Tab takes that.
  #typed(event) {
    this.#chosen = null;
    const typed = this.box.value, [longer] = this.#startingWith(typed);
    if (typed && longer?.length > typed.length && event.inputType === "insertText" && !event.isComposing && this.box.selectionEnd === typed.length) {
      this.box.value = typed + longer.slice(typed.length);
      this.box.setSelectionRange(typed.length, longer.length);
      this.#offered = longer;
    } else {
      this.#offered = "";
    }
    this.#filter();
  }

  #complete() {
    this.box.value = this.#offered;
    this.box.setSelectionRange(this.#offered.length, this.#offered.length);
    this.#filter();
  }

  #choose(step) {
    const shown = [...this.#rows].filter(([, row]) => !row.node.hidden).map(([name]) => name);
    this.#chosen = shown[Math.min(shown.indexOf(this.#chosen) + step, shown.length - 1)] ?? null;
    this.#filter();
    this.#rows.get(this.#chosen)?.node.scrollIntoView({block: "nearest"});
  }

  #startingWith(typed) {
    return [...this.#rows.keys()].filter(name => folded(name).startsWith(folded(typed))).sort((a, b) => a.length - b.length);
  }

  // The text without what is only offered.
  #own() {
    const {value, selectionStart, selectionEnd} = this.box;
    return this.#offered && selectionEnd > selectionStart ? value.slice(0, selectionStart) : this.#offered || value;
  }

  #filter() {
    const name = tidied(this.#own());
    for (const [one, row] of this.#rows) {
      row.node.hidden = !folded(one).includes(folded(name));
      row.node.classList.toggle("chosen", one === this.#chosen);
    }
    this.add.hidden = !name || [...this.#rows.keys()].some(one => folded(one) === folded(name));
    const several = this.#parts(name).length > 1;
    setText(this.add, several ? `${this.#parts(name).length} tags: ${this.#parts(name).join(" · ")}` : `New ${this.noun}: ${name}`);
  }

  // Commas stand between tags.
  #parts(text) {
    return this.noun === "tag" && !this.#rows.has(text) ? text.split(/[,;，、]/).map(tidied).filter(Boolean) : [text];
  }

  #giveKnown(names, off) {
    if (!this.canGive()) return;
    this.clear();
    this.give(this.noun === "tag" ? names : names[0], off);
  }

  // The text stays in the box until it has been given.
  async #submit({isNew = false, off = false} = {}) {
    const typed = this.#rows.has(this.#chosen) ? [this.#chosen] : this.#parts(tidied(this.#own())).filter(Boolean);
    if (!typed.length) return this.clear();
    const problem = typed.map(problemWith).find(Boolean);
    if (problem) return say(problem, true);
    if (!this.canGive()) return;
    const names = [];
    for (const text of typed) {
      const name = this.#rows.has(text) || (isNew && typed.length === 1) ? text : await this.#meaning(text);
      if (!name || !(this.#rows.has(name) || await this.mayAdd(name))) return;
      names.push(name);
    }
    this.#giveKnown(names, off);
  }

  // Text that could be a new name, or a part or a misspelling of a known one, is asked about, once.
  async #meaning(text) {
    const twin = this.names().find(one => folded(one) === folded(text));
    const known = twin ? [twin] : resembling(text, [...this.#rows.keys()]).slice(0, MOST_OFFERED);
    if (!known.length) return text;
    if (known.includes(this.#meant.get(text))) return this.#meant.get(text);
    const choice = await question(`There is a ${this.noun} “${known[0]}”`, `You typed “${text}”.`,
      [...known.map(name => [`Use “${name}”`, name]), [twin ? `Rename it to “${text}”` : `New ${this.noun} “${text}”`, text]]);
    if (known.includes(choice)) this.#meant.set(text, choice);
    else if (choice && twin) this.rename(twin, text);
    return choice;
  }
}
