// The board of a pile with tags. Below each image are its tags, and a click adds or removes one.
//
// A card also has `marks`, what is known of each tag; the tags to `guess`; and some that it `may` have.

import {Board} from "./board.js";
import {button, element, setText} from "./dom.js";
import {NO_CLASS} from "./names.js";

const CHIP = 22;  // The characters that fit on one.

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

  confirmedWith(tile) { return [tile]; }
  isShown(tile) { return super.isShown(tile) && [...tile.chips.values()].every(chip => chip.hidden || this.sight.holds(chip)); }

  // Naming tags puts them on, unless they are to come `off`. "No class" says that there are none.
  give(names, off = false) {
    if (!this.canGive()) return;
    const tags = [names].flat().filter(name => name !== NO_CLASS), atCursor = !this.selected().length;
    if (tags.length) this.#set(this.aim(), tags, !off, atCursor);
    else if (this.tags().length) this.send(this.aim().map(tile => [tile, this.#marks(this.tags(), () => false)]), atCursor);
  }

  send(pairs, follow) {
    for (const [tile, marks] of pairs) tile.card.marks = marks;
    if (this.tags().length) super.send(pairs, follow);
  }

  draw() {
    for (const tile of this.tiles) {
      const {guess = [], may = [], marks} = tile.card;
      if (!tile.chips) tile.node.append(tile.box = element("div", {className: "chips"}));
      tile.chips ??= new Map();
      const offered = new Set([...guess, ...may, ...Object.keys(marks).filter(tag => marks[tag])]);
      for (const tag of [...offered].filter(tag => !tile.chips.has(tag))) {
        const turn = () => this.clickable(tile) && this.#set([tile], [tag], !this.#has(tile, tag), false);
        tile.chips.set(tag, button(this.short(tag, CHIP), turn, {tabIndex: -1, title: tag}));
        tile.box.append(tile.chips.get(tag));
      }
      for (const [tag, chip] of tile.chips) {
        chip.hidden = !offered.has(tag) && !Object.hasOwn(marks, tag);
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

  #set(tiles, tags, on, atCursor) {
    const marks = this.#marks(tags, () => on);
    for (const tile of tiles) Object.assign(tile, {selected: false}).card.marks = {...tile.card.marks, ...marks};
    this.record(new Map(tiles.map(tile => [tile.card.id, marks])));
    this.point(atCursor ? this.cursor : null);
  }
}
