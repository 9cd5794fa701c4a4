// Pages that the user is likely to ask for next, with their pictures. They last until the pile changes.

import {call} from "./link.js";

export const picturesOf = page => (page.groups ?? []).flatMap(group => group.cards).map(card => Object.assign(new Image(), {src: `small/${card.id}`}));

export class Ahead {
  #pages = new Map();  // One for each purpose.

  // `version` gives what a page depends on.
  constructor(version) { this.version = version; }

  prepare(purpose, request) {
    const key = this.#key(request);
    if (this.#pages.get(purpose)?.key === key) return;
    const entry = {key};
    this.#pages.set(purpose, entry);
    call("page", request).then(page => Object.assign(entry, {page, pictures: picturesOf(page)}), () => {});
  }

  async take(request) {
    const key = this.#key(request);
    return [...this.#pages.values()].find(entry => entry.key === key && entry.page?.groups)?.page ?? call("page", request);
  }

  #key({kind, name, order, images, words, start, count}) { return JSON.stringify([this.version(), kind, name, order, images, words, start, count]); }
}
