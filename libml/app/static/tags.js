// The board of a pile with tags. Below each image are its tags, and a click adds or removes one.
//
// A card also has `marks`, what is known of each tag; the tags to `guess`; and some that it `may` have.

import {Board} from "./board.js";
import {button, element, setText} from "./dom.js";
import {NO_CLASS} from "./names.js";

export class TagBoard extends Board {
  // `tags()` gives all of them. An answer is an object from tags to true or false.
  constructor(root, options) {
    super(root, options);
    this.tags = options.tags;
  }

  // Each of an image's tags as it is shown. With neither a guess nor a tag, there is nothing to confirm.
  guessOf(tile) {
    const marks = this.#marks(this.tags(), tag => this.#has(tile, tag));
    return tile.card.guess || Object.values(marks).includes(true) ? marks : null;
  }

  confirm() {
    if (this.cursor) this.confirmSome([this.cursor], true);
  }

  // A tag's name switches it on for all those images, or off if they all have it.
  send(pairs, follow) {
    const [[, given]] = pairs, tiles = pairs.map(([tile]) => tile), whole = typeof given !== "string" || given === NO_CLASS;
    if (!whole) return this.#set(tiles, given, !tiles.every(tile => this.#has(tile, given)));
    if (!this.tags().length) return;
    pairs = pairs.map(([tile, marks]) => [tile, tile.card.marks = marks === NO_CLASS ? this.#marks(this.tags(), () => false) : marks]);
    super.send(pairs, follow);
  }

  draw() {
    for (const tile of this.tiles) {
      const {guess = [], may = [], marks} = tile.card;
      if (!tile.chips) tile.node.append(tile.box = element("div", {className: "chips"}));
      tile.chips ??= new Map();
      for (const tag of [...guess, ...may, ...Object.keys(marks).filter(tag => marks[tag])].filter(tag => !tile.chips.has(tag))) {
        tile.chips.set(tag, button(tag, () => this.seen() && this.#set([tile], tag, !this.#has(tile, tag)), {tabIndex: -1, title: tag}));
        tile.box.append(tile.chips.get(tag));
      }
      for (const [tag, chip] of tile.chips) {
        chip.ariaPressed = this.#has(tile, tag);
        chip.className = Object.hasOwn(marks, tag) ? "known" : "";
      }
      tile.label &&= "done";
    }
    super.draw();
    if (!this.lens.hidden) {
      const shown = this.tags().filter(tag => this.#has(this.cursor, tag)).join(", ");
      setText(this.large.label, this.cursor.label ? `✓ ${shown || "no tags"}` : shown && `${shown}?`);
    }
  }

  #has({card}, tag) { return Object.hasOwn(card.marks, tag) ? card.marks[tag] : Boolean(card.guess?.includes(tag)); }
  #marks(tags, has) { return Object.fromEntries(tags.map(tag => [tag, has(tag)])); }

  #set(tiles, tag, on) {
    for (const tile of tiles) Object.assign(tile, {selected: false}).card.marks = {...tile.card.marks, [tag]: on};
    this.answer(new Map(tiles.map(tile => [tile.card.id, {[tag]: on}])));
    this.point(tiles.at(-1));
  }
}
