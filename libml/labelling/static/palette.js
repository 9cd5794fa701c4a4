// The classes, and the box that names are typed in. A class is {name, slot, count}.

import {button, dialog, element, number, say, setText} from "./dom.js";
import {NO_CLASS, problemWith, tidied} from "./names.js";

const DIGITS = "1234567890";
const folded = text => text.toLowerCase();

export class Palette {
  classes = [];
  #rows = new Map();
  #offered = "";
  #meant = new Map();  // What the user has said to mean by some text.

  // `give(name)` labels the chosen images. `browse` may be missing.
  constructor(root, {give, rename, edit, browse, noun = "class"}) {
    Object.assign(this, {give, rename, edit, browse, noun});
    this.box = element("input", {id: "name", placeholder: `Type a ${noun}, then Enter`, ariaLabel: `A ${noun}'s name`,
      autocomplete: "off", autocapitalize: "off", spellcheck: false, oninput: event => this.#typed(event)});
    this.box.onkeydown = event => {
      if (event.key !== "Tab" || this.#own() === (this.#offered || this.box.value)) return;
      event.preventDefault();
      this.box.value = this.#offered;
      this.box.setSelectionRange(this.#offered.length, this.#offered.length);
      this.#filter();
    };
    this.add = button("", () => this.#submit(true), {id: "add", hidden: true});
    this.list = element("ul", {id: "classes", ariaLabel: "Classes"});
    const form = element("form", {onsubmit: event => { event.preventDefault(); this.#submit(); }}, this.box);
    root.append(form, this.add, this.list);
  }

  set(classes, none) {
    const order = one => Math.min(one.slot, DIGITS.length);
    this.classes = classes.toSorted((a, b) => order(a) - order(b) || a.name.localeCompare(b.name));
    // A digit that is a class's name is that class's key, and one that begins a name is for typing.
    const names = this.classes.map(one => one.name), own = new Map(names.filter(n => /^\d$/.test(n)).map(n => [n, n]));
    this.keys = new Map([...this.classes.map(one => [DIGITS[one.slot], one.name]).filter(([key, name]) => key && !own.has(name)), ...own]);
    for (const name of names.filter(name => /^\d./.test(name))) this.keys.delete(name[0]);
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
    this.box.blur();
    this.#filter();
  }

  #row(name) {
    const key = element("kbd");
    const count = this.browse
      ? button("", () => this.browse(name), {className: "count", title: `Browse ${name}`})
      : element("span", {className: "count"});
    const pick = button(key, () => { this.clear(); this.give(name); }, {className: "pick", title: name});
    pick.append(element("span", {}, name === NO_CLASS && this.noun === "tag" ? "no tags" : name));
    const more = button("⋯", () => this.edit(name), {className: "more", ariaLabel: `Change ${name}`, title: "Rename, merge or remove"});
    more.style.visibility = name === NO_CLASS ? "hidden" : "";
    return {key, count, node: element("li", {className: name === NO_CLASS ? "none" : ""}, pick, count, more)};
  }

  // It offers the rest of a name as an address bar does, and Tab takes that.
  #typed(event) {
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
    for (const [one, row] of this.#rows) row.node.hidden = !folded(one).includes(folded(name));
    this.add.hidden = !name || [...this.#rows.keys()].some(one => folded(one) === folded(name));
    setText(this.add, `New ${this.noun}: ${name}`);
  }

  // What could mean either a class or a new name is asked about, once.
  async #submit(isNew = false) {
    const name = tidied(this.#own()), offered = this.#offered;
    if (!name) return this.clear();
    if (problemWith(name)) return say(problemWith(name), true);
    this.clear();
    const twin = this.names().find(one => folded(one) === folded(name)), known = twin ?? offered;
    if (isNew || !known || this.#rows.has(name)) return this.give(name);
    const choice = this.#meant.get(name) === known ? known : await dialog(`There is a ${this.noun} “${known}”`, close => [
      element("div", {className: "choices"},
        button(`Use “${known}”`, () => close(known), {className: "main"}),
        button(twin ? `Rename it to “${name}”` : `New ${this.noun} “${name}”`, () => close(name)),
        button("Cancel", () => close()))]);
    if (choice === known) this.#meant.set(name, known);
    else if (choice && twin) this.rename(twin, name);
    if (choice) this.give(choice);
  }
}
