// The classes, and the box that names are typed in. A class is {name, slot, count}.

import {button, dialog, element, number, say, setText} from "./dom.js";
import {NO_CLASS, problemWith, tidied} from "./names.js";

const DIGITS = "1234567890";
const folded = text => text.toLowerCase();

export class Palette {
  classes = [];
  #rows = new Map();
  #kept = new Set();  // Spellings that the user has said to take for the class as it is.

  // `give(name)` labels the chosen images. `browse` may be missing.
  constructor(root, {give, rename, edit, browse}) {
    Object.assign(this, {give, rename, edit, browse});
    this.box = element("input", {id: "name", placeholder: "Type a class, then Enter", ariaLabel: "A class's name",
      autocomplete: "off", autocapitalize: "off", spellcheck: false, oninput: event => this.#typed(event)});
    this.add = button("", () => this.#submit(), {id: "add", hidden: true});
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
    this.box.value = "";
    this.box.blur();
    this.#filter();
  }

  #row(name) {
    const key = element("kbd");
    const count = this.browse
      ? button("", () => this.browse(name), {className: "count", title: `Browse ${name}`})
      : element("span", {className: "count"});
    const pick = button(key, () => { this.clear(); this.give(name); }, {className: "pick", title: name});
    pick.append(element("span", {}, name));
    const more = button("⋯", () => this.edit(name), {className: "more", ariaLabel: `Change ${name}`, title: "Rename, merge or remove"});
    more.style.visibility = name === NO_CLASS ? "hidden" : "";
    return {key, count, node: element("li", {className: name === NO_CLASS ? "none" : ""}, pick, count, more)};
  }

  // It completes a name as an address bar does, so Enter always takes just what the box shows.
  #typed(event) {
    const typed = this.box.value, start = folded(typed), names = [...this.names(), NO_CLASS];
    const longer = names.filter(name => folded(name).startsWith(start)).sort((a, b) => a.length - b.length)[0];
    this.completed = "";
    if (typed && longer?.length > typed.length && event.inputType === "insertText" && !event.isComposing && this.box.selectionEnd === typed.length) {
      this.box.value = typed + longer.slice(typed.length);
      this.box.setSelectionRange(typed.length, longer.length);
      this.completed = longer;
    }
    this.#filter();
  }

  #filter() {
    const {value, selectionStart, selectionEnd} = this.box, name = tidied(value);
    const typed = folded(selectionEnd > selectionStart ? value.slice(0, selectionStart) : value).trim();
    for (const [one, row] of this.#rows) row.node.hidden = !folded(one).includes(typed);
    this.add.hidden = !name || [...this.#rows.keys()].some(one => folded(one) === folded(name));
    setText(this.add, `New class: ${name}`);
  }

  async #submit() {
    const typed = this.box.value, name = this.completed && folded(this.completed) === folded(typed) ? this.completed : tidied(typed);
    if (!typed.trim()) return this.clear();
    if (problemWith(name)) return say(problemWith(name), true);
    this.clear();
    const twin = this.#rows.has(name) ? null : this.names().find(one => folded(one) === folded(name));
    const choice = !twin ? name : this.#kept.has(name) ? twin : await dialog(`There is a class “${twin}”`, close => [
      element("div", {className: "choices"},
        button(`Rename it to “${name}”`, () => close(name), {className: "main"}),
        button(`Keep “${twin}”`, () => close(twin)), button("Cancel", () => close()))]);
    if (twin && choice === twin) this.#kept.add(name);
    if (twin && choice === name) this.rename(twin, name, true);
    if (choice) this.give(choice);
  }
}
