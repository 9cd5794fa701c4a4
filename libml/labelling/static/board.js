// Many images at a time, in groups by the model's guess. Nothing on it moves once it is shown.
//
// A group is {guess, title, cards}, and a card {id, name, label, other, note}. A card with a label
// has been answered, and `other` is the next likeliest class.

import {button, counted, element, setText} from "./dom.js";
import {Sight, TO_SEE} from "./sight.js";

const TOO_SOON = "That came before the image had been in sight for a moment, so nothing was saved.";
const ROOM = 13;  // The characters that fit below an image.

export class Board {
  tiles = [];
  cursor = null;
  #groups = [];
  #anchor = null;
  #last = null;  // Where the cursor was, while there is none.
  #deferred = null;

  // `picture(id, large)` gives an address, and `answer` takes a Map from ids to names. `short` shortens
  // a name, and `tell` shows why an action was refused.
  constructor(root, {picture, answer, changed, similar, short, tell}) {
    Object.assign(this, {picture, answer, changed, short, tell});
    this.grid = element("div", {id: "grid", role: "listbox", ariaMultiSelectable: true, ariaLabel: "Images", tabIndex: 0});
    this.sight = new Sight(this.grid);
    this.large = {image: element("img", {alt: "The image, enlarged"}), name: element("span"), label: element("b"), confirm: button("Confirm", () => this.confirm())};
    this.lens = element("figure", {id: "lens", hidden: true}, this.large.image,
      element("figcaption", {}, this.large.label, this.large.name, this.large.confirm,
        button("‹", () => this.move(-1), {ariaLabel: "Previous"}),
        button("›", () => this.move(1), {ariaLabel: "Next"}),
        similar && button("Find similar", () => similar(this.cursor.card)),
        button("Close", () => this.enlarge(false))));
    root.append(this.grid, this.lens);
  }

  // If it is the `same` page drawn again, the selection and the cursor stay with their images.
  show(groups, same = false) {
    this.flush();
    const idsOf = tiles => new Set(same ? tiles.map(tile => tile?.card.id) : []), selected = idsOf(this.selected());
    const seen = idsOf(this.tiles.filter(tile => tile.seen)), cursor = idsOf([this.cursor]), top = same ? this.grid.scrollTop : 0;
    this.tiles = [];
    this.#groups = groups.map(group => this.#group(group));
    this.grid.replaceChildren(...this.#groups.map(group => group.node));
    this.grid.scrollTop = top;
    this.lens.hidden ||= !same;
    this.#anchor = this.#last = this.cursor = null;
    for (const tile of this.tiles) Object.assign(tile, {selected: selected.has(tile.card.id), seen: seen.has(tile.card.id)});
    this.sight.pause();
    const lostSelection = selected.size && !this.selected().length;
    this.point((same ? !lostSelection && this.tiles.find(tile => cursor.has(tile.card.id)) : this.open()[0]) || null);
  }

  // `labelOf` gives a card's label now, or nothing.
  update(labelOf) {
    for (const tile of this.tiles) if (!this.#deferred?.answers.has(tile.card.id)) tile.label = labelOf(tile.card) || null;
    this.draw();
  }

  open() { return this.tiles.filter(tile => !tile.label); }
  selected() { return this.tiles.filter(tile => tile.selected); }
  // The images that a class would go to.
  aim() { return this.selected().length ? this.selected() : this.cursor ? [this.cursor] : []; }
  guessOf(tile) { return tile.group.guess; }
  // Those that have a guess to confirm. A selected one is an exception.
  guessed(tiles = this.tiles) { return tiles.filter(tile => this.guessOf(tile) && !tile.label && !tile.selected); }

  // Whether a class can be given now. If not, the user is told why.
  canGive() {
    this.#noteSeen();
    const selected = this.selected(), unseen = selected.find(tile => !tile.seen);
    if (selected.length ? !unseen && !this.sight.busy() : this.cursor && this.#inSight(this.cursor)) return true;
    this.tell(this.aim().length ? TOO_SOON : "Select the images first.");
    this.reveal(unseen ?? this.cursor);
    this.sight.pause();  // Of a run of keys, none must land on an image that an earlier one was for.
    return false;
  }

  give(name) {
    if (this.canGive()) this.send(this.aim().map(tile => [tile, name]), !this.selected().length);
  }

  // Confirm the guess for the enlarged image, or else for the cursor's group.
  confirm() {
    if (!this.cursor) return;
    this.confirmSome(this.lens.hidden ? this.confirmedWith(this.cursor) : [this.cursor], true);
    this.sight.pause();
  }

  confirmedWith(tile) { return tile.group.tiles; }

  // Confirm all that can be seen. True if no guess is left; otherwise it scrolls to the next.
  confirmAll() {
    if (!this.sight.still()) return false;
    if (!this.lens.hidden) return this.enlarge(false), false;
    this.confirmSome(this.tiles, false);
    const [left] = this.guessed();
    if (left) {
      this.point(left);
      left.node.scrollIntoView();
      this.sight.pause();
      if (!this.isShown(left)) this.enlarge(true);  // It is too tall for the screen.
    }
    return !left;
  }

  // What `act` answers is shown, but not recorded until `flush`.
  defer(act) {
    const before = this.tiles.map(tile => [tile, {label: tile.label, selected: tile.selected}, {...tile.card}]);
    this.#deferred = {answers: new Map(), before, cursor: this.cursor, enlarged: !this.lens.hidden, top: this.grid.scrollTop};
    act();
  }

  get unrecorded() { return Boolean(this.#deferred?.answers.size); }

  flush() {
    const answers = this.#deferred?.answers;
    this.#deferred = null;
    if (answers?.size) this.answer(answers);
  }

  takeBack() {
    if (!this.#deferred) return;
    const {before, cursor, enlarged, top} = this.#deferred;
    this.#deferred = null;
    for (const [tile, own, card] of before) Object.assign(Object.assign(tile, own).card, card);
    this.grid.scrollTop = top;
    this.lens.hidden = !enlarged;
    this.point(cursor);
  }

  record(answers) {
    if (this.#deferred) this.#deferred.answers = answers;
    else this.answer(answers);
  }

  move(step, extend = false) {
    const last = this.cursor ?? this.#last, from = last ? this.tiles.indexOf(last) + step : step > 0 ? 0 : this.tiles.length - 1;
    this.#go(this.tiles[from] ?? last, extend);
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
    if (this.cursor) this.#select([this.cursor], !this.cursor.selected);
  }

  selectInView() { this.#select(this.open().filter(tile => this.#inSight(tile)), true); }
  selectNone() { this.#select(this.tiles, false); }

  // Only an image that has been on the screen can be selected, and none while one is enlarged.
  #select(tiles, on) {
    for (const tile of tiles) tile.selected = on && (tile.selected || (this.lens.hidden && this.#isThere(tile)));
    this.#noteSeen();
    setTimeout(() => this.#noteSeen(), 1.2 * TO_SEE);
    this.draw();
  }

  // A selected image may be scrolled away, but must have stood still in view, or have been clicked.
  #noteSeen() {
    for (const tile of this.selected()) tile.seen ||= this.#inSight(tile);
  }

  enlarge(on = this.lens.hidden) {
    this.lens.hidden = !(on && this.cursor);
    this.sight.pause();
    if (!this.lens.hidden) this.selectNone();
    this.draw();
    if (!on) this.reveal(this.cursor);
  }

  #group({guess, title, cards}) {
    const group = {guess};
    group.tiles = cards.map(card => this.#tile(card, group));
    const text = element("span", {}, this.short(title ?? guess, ROOM * (1 + Math.min(cards.length, 3) / 2)));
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
    tile.image = this.sight.watch(element("img", {src: this.picture(card.id, false), alt: card.name, title: card.name, draggable: false}));
    tile.said = element("span", {className: "said"});
    tile.other = card.other && button(`${group.guess && card.other.length <= ROOM ? "or " : ""}${this.short(card.other, ROOM)}?`,
      () => this.clickable(tile) && this.send([[tile, card.other]], false),
      {className: "other", title: `This one is ${card.other}`, tabIndex: -1});
    tile.node = element("div", {className: "tile", role: "option", id: `tile${this.tiles.length}`, ondblclick: event => event.target === tile.image && enlarge()},
      tile.image, card.note && element("span", {className: "remark"}, card.note),
      button("", enlarge, {className: "zoom", ariaLabel: "Enlarge", title: "Enlarge", tabIndex: -1}),
      tile.said, tile.other);
    tile.node.dataset.id = card.id;
    tile.node.onclick = event => {
      if (event.target !== tile.image && event.detail > 1) return;  // Its first click was on a button.
      const ends = [this.#anchor ?? tile, tile].map(one => this.tiles.indexOf(one)).sort((a, b) => a - b);
      if (!this.clickable(tile)) return;
      tile.seen = true;
      if (event.shiftKey) this.#select(this.tiles.slice(ends[0], ends[1] + 1), true);
      else this.#select([tile], !tile.selected);
      this.point(this.#anchor = tile);
    };
    this.tiles.push(tile);
    return tile;
  }

  // A click on an image that is mostly out of view only brings it into view.
  clickable(tile) {
    if (this.#isThere(tile)) return true;
    this.reveal(tile);
    return false;
  }

  confirmSome(tiles, follow) {
    const shown = this.guessed(tiles).filter(tile => this.#inSight(tile) && (!this.lens.hidden || this.isShown(tile)));
    if (shown.length) this.send(shown.map(tile => [tile, this.guessOf(tile)]), follow);
    else if (follow) this.reveal(this.cursor);
  }

  // The cursor goes on only if it was what the answer was aimed with. So a further key changes nothing.
  send(pairs, follow) {
    for (const [tile, name] of pairs) Object.assign(tile, {label: name, selected: false});
    const last = this.tiles.indexOf(pairs.at(-1)[0]), open = follow ? this.open() : [];
    const next = open.find(tile => this.tiles.indexOf(tile) > last) ?? open[0] ?? null;
    if (!this.open().length) this.sight.pause();
    this.record(new Map(pairs.map(([tile, name]) => [tile.card.id, name])));
    this.point(next);
    this.#last = pairs.at(-1)[0];
    this.reveal(next);
  }

  #go(tile, extend) {
    if (!tile) return;
    const from = this.cursor ?? tile;
    if (extend) this.#select([from], true);
    this.point(tile);
    this.reveal(tile);
    if (extend) this.#select([tile], true);
  }

  // Whether all that a confirmation would vouch for is in view.
  isShown(tile) { return this.sight.holds(tile.image, 1 / 4); }
  #isThere(tile) { return this.sight.appeared(tile.image) && this.sight.holds(tile.image, 1 / 4); }

  #inSight(tile) {
    return this.sight.still() && (this.lens.hidden ? this.#isThere(tile) : tile === this.cursor && this.sight.appeared(this.large.image));
  }

  reveal(tile) {
    const before = this.grid.scrollTop;
    tile?.node.scrollIntoView({block: "nearest"});
    if (this.grid.scrollTop !== before) this.sight.pause();
  }

  point(tile) {
    this.#last = this.cursor ?? this.#last;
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
      setText(tile.said, this.short(tile.said.title = label ?? "", ROOM));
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
        const image = this.sight.watch(element("img", {src: address, alt: card.name}));
        this.large.image.replaceWith(this.large.image = image);
      }
      this.large.confirm.hidden = !this.guessed([this.cursor]).length;
      setText(this.large.name, card.name);
      setText(this.large.label, label ? `✓ ${label}` : group.guess ? `${group.guess}?` : "");
    }
    this.changed();
  }
}
