// Many images at a time, in groups by the model's guess. Nothing on it moves once it is shown.
//
// A group is {guess, title, cards}, and a card {id, name, label, other, note}. A card with a label
// has been answered, and `other` is the next likeliest class.

import {button, counted, element, setText} from "./dom.js";

const TO_SEE = 350;  // Milliseconds. A press that comes sooner was meant for what was there before.

export class Board {
  tiles = [];
  cursor = null;
  #groups = [];
  #anchor = null;
  #since = 0;

  // `picture(id, large)` gives an address, and `answer` takes a Map from ids to names.
  constructor(root, {picture, answer, changed, similar}) {
    Object.assign(this, {picture, answer, changed});
    this.grid = element("div", {id: "grid", role: "listbox", ariaMultiSelectable: true, ariaLabel: "Images", tabIndex: 0});
    this.large = {image: element("img", {alt: "The image, enlarged"}), name: element("span"), label: element("b")};
    this.lens = element("figure", {id: "lens", hidden: true}, this.large.image,
      element("figcaption", {}, this.large.label, this.large.name,
        button("‹", () => this.move(-1), {ariaLabel: "Previous"}),
        button("›", () => this.move(1), {ariaLabel: "Next"}),
        similar && button("Find similar", () => similar(this.cursor.card)),
        button("Close", () => this.enlarge(false))));
    root.append(this.grid, this.lens);
  }

  show(groups) {
    this.tiles = [];
    this.#groups = groups.map(group => this.#group(group));
    this.grid.replaceChildren(...this.#groups.map(group => group.node));
    this.grid.scrollTop = 0;
    this.lens.hidden = true;
    this.#anchor = this.cursor = null;
    this.pause();
    this.point(this.open()[0] ?? null);
  }

  // `labelOf` gives a card's label now, or nothing.
  update(labelOf) {
    for (const tile of this.tiles) tile.label = labelOf(tile.card) || null;
    this.draw();
  }

  pause() { this.#since = performance.now(); }
  seen() { return performance.now() - this.#since > TO_SEE; }
  open() { return this.tiles.filter(tile => !tile.label); }
  selected() { return this.tiles.filter(tile => tile.selected); }
  guessOf(tile) { return tile.group.guess; }
  // Those that have a guess to confirm. A selected one is an exception.
  guessed(tiles = this.tiles) { return tiles.filter(tile => this.guessOf(tile) && !tile.label && !tile.selected); }

  // Give a class to the selected images, or else to the one at the cursor. False if there is none.
  give(name) {
    const chosen = this.lens.hidden ? this.selected() : [];
    if (!chosen.length && !(this.cursor && this.#inView(this.cursor))) {
      this.reveal(this.cursor);
      return false;
    }
    this.send((chosen.length ? chosen : [this.cursor]).map(tile => [tile, name]), !chosen.length);
    return true;
  }

  // Confirm the guess for the enlarged image, or else for the cursor's group.
  confirm() {
    if (!this.cursor) return;
    if (this.lens.hidden) this.confirmSome(this.cursor.group.tiles, true);
    else if (this.seen() && this.cursor.group.guess && !this.cursor.label) this.give(this.cursor.group.guess);
  }

  // Confirm all that can be seen. True if no guess is left; otherwise it scrolls to the next.
  confirmAll() {
    if (!this.seen()) return false;
    if (!this.lens.hidden) return this.enlarge(false), false;
    this.confirmSome(this.tiles, false);
    const [left] = this.guessed();
    if (left) { this.point(left); left.group.node.scrollIntoView(); this.reveal(left); }
    return !left;
  }

  move(step, extend = false) {
    const from = this.cursor ? this.tiles.indexOf(this.cursor) + step : step > 0 ? 0 : this.tiles.length - 1;
    this.#go(this.tiles[from], extend);
  }

  moveRow(step, extend = false) {
    if (!this.cursor || !this.lens.hidden) return this.move(step, extend);
    const from = this.cursor.node.getBoundingClientRect();
    const gaps = this.tiles.map(tile => {
      const box = tile.node.getBoundingClientRect(), down = (box.top - from.top) * step;
      return down > 5 ? 1000 * down + Math.abs(box.left - from.left) : Infinity;
    });
    const least = Math.min(...gaps);
    if (least < Infinity) this.#go(this.tiles[gaps.indexOf(least)], extend);
  }

  pointAt(id) {
    const tile = this.tiles.find(one => one.card.id === id);
    if (tile || !this.open().length) this.point(tile ?? null);
    this.reveal(tile);
  }

  toggle() {
    if (this.cursor) this.cursor.selected = !this.cursor.selected;
    this.draw();
  }

  select(wanted) {
    for (const tile of this.tiles) tile.selected = wanted(tile);
    this.draw();
  }

  enlarge(on = this.lens.hidden) {
    this.lens.hidden = !(on && this.cursor);
    this.draw();
    if (!on) this.reveal(this.cursor);
  }

  #group({guess, title, cards}) {
    const group = {guess};
    group.tiles = cards.map(card => this.#tile(card, group));
    const text = element("span", {}, title ?? guess);
    group.head = guess
      ? button(text, () => this.confirmSome(group.tiles, false), {className: "head", tabIndex: -1})
      : element("div", {className: "head"}, text);
    group.node = element("section", {className: "group", role: "group", ariaLabel: title ?? guess},
      group.head, element("div", {className: "tiles"}, ...group.tiles.map(tile => tile.node)));
    return group;
  }

  #tile(card, group) {
    const tile = {card, group, label: card.label || null, selected: false};
    const enlarge = () => { this.point(tile); this.enlarge(true); };
    tile.image = element("img", {src: this.picture(card.id, false), alt: card.name, title: card.name, draggable: false});
    tile.said = element("span", {className: "said"});
    tile.other = card.other && button(`${group.guess ? "or " : ""}${card.other}?`,
      () => this.seen() && this.send([[tile, card.other]], false),
      {className: "other", title: `This one is ${card.other}`, tabIndex: -1});
    tile.node = element("div", {className: "tile", role: "option", id: `tile${this.tiles.length}`, ondblclick: event => event.target === tile.image && enlarge()},
      tile.image, card.note && element("span", {className: "remark"}, card.note),
      button("", enlarge, {className: "zoom", ariaLabel: "Enlarge", title: "Enlarge", tabIndex: -1}),
      tile.said, tile.other);
    tile.node.dataset.id = card.id;
    tile.node.onclick = event => {
      if (event.target !== tile.image && event.detail > 1) return;  // Its first click was on a button.
      const ends = [this.#anchor ?? tile, tile].map(one => this.tiles.indexOf(one)).sort((a, b) => a - b);
      if (event.shiftKey) this.tiles.slice(ends[0], ends[1] + 1).forEach(one => one.selected = true);
      else tile.selected = !tile.selected;
      this.point(this.#anchor = tile);
    };
    this.tiles.push(tile);
    return tile;
  }

  confirmSome(tiles, follow) {
    if (!this.seen()) return;
    const shown = this.guessed(tiles).filter(tile => this.#inView(tile) && tile.image.naturalWidth);
    if (shown.length) this.send(shown.map(tile => [tile, this.guessOf(tile)]), follow);
    else if (follow) this.reveal(this.cursor);
  }

  send(pairs, follow) {
    for (const [tile, name] of pairs) Object.assign(tile, {label: name, selected: false});
    const last = this.tiles.indexOf(pairs.at(-1)[0]), open = this.open();
    const next = open.find(tile => this.tiles.indexOf(tile) > last) ?? open[0] ?? null;
    // After the last image there is no cursor, so that a further key changes nothing.
    if (!next) this.pause();
    this.answer(new Map(pairs.map(([tile, name]) => [tile.card.id, name])));
    this.point(next);
    if (follow) this.reveal(next);
  }

  #go(tile, extend) {
    if (!tile) return;
    if (extend) for (const one of [this.cursor ?? tile, tile]) one.selected = true;
    this.point(tile);
    this.reveal(tile);
  }

  #inView(tile) {
    if (!this.lens.hidden) return true;
    const box = tile.image.getBoundingClientRect(), view = this.grid.getBoundingClientRect();
    return box.top + box.height / 4 >= view.top && box.bottom - box.height / 4 <= view.bottom;
  }

  reveal(tile) {
    const before = this.grid.scrollTop;
    tile?.node.scrollIntoView({block: "nearest"});
    if (this.grid.scrollTop !== before) this.pause();
  }

  point(tile) {
    this.cursor = tile;
    this.lens.hidden ||= !tile;
    this.grid.setAttribute("aria-activedescendant", tile?.node.id ?? "");
    this.draw();
  }

  draw() {
    for (const tile of this.tiles) {
      const {node, label, group} = tile;
      node.ariaSelected = tile.selected;
      node.classList.toggle("cursor", tile === this.cursor);
      node.classList.toggle("done", Boolean(label));
      node.classList.toggle("overruled", Boolean(label && group.guess && label !== group.guess));
      setText(tile.said, tile.said.title = label ?? "");
    }
    for (const {guess, head, tiles} of this.#groups.filter(group => group.guess)) {
      const count = this.guessed(tiles).length;
      head.disabled = !count;
      head.title = count ? `Confirm ${counted(count, "image")} as ${guess}` : guess;
    }
    if (!this.lens.hidden) {
      const {card, label, group} = this.cursor, address = this.picture(card.id, true);
      if (this.large.image.getAttribute("src") !== address) {
        // A new element, since the old one would show the last image until this one has come.
        const image = element("img", {src: address, alt: card.name});
        this.large.image.replaceWith(this.large.image = image);
        this.pause();
      }
      setText(this.large.name, card.name);
      setText(this.large.label, label ? `✓ ${label}` : group.guess ? `${group.guess}?` : "");
    }
    this.changed();
  }
}
