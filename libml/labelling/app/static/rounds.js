// The next round of questions. It is fetched while the user works, so that going on never waits.

import {picturesOf} from "./ahead.js";
import {call} from "./link.js";

const MOST_PASSED_OVER = 2000;

export class Rounds {
  #next = null;
  #asking = null;
  #passedOver = [];

  // `wanted` gives what a round depends on: {count, shown, fitted, edits, ready}.
  constructor(wanted) { this.wanted = wanted; }

  get ready() { return !this.#asking && this.#next?.key === JSON.stringify(this.wanted()); }

  prepare() {
    const wanted = this.wanted(), key = JSON.stringify(wanted);
    if (this.#asking || this.#next?.key === key) return this.#asking;
    return this.#asking = this.#ask(wanted)
      .then(page => this.#next = {key, page, wanted, pictures: picturesOf(page)})
      .finally(() => this.#asking = null);
  }

  #ask({count, shown}, fresh = false) { return call("page", {kind: "round", count, fresh, images: [...this.#passedOver, ...shown]}); }

  // Unless it is `fresh`, it may lack the very last answers. One from before the classes changed will not do.
  async take(skipped, fresh) {
    const fits = () => ["shown", "edits"].every(name => `${this.#next?.wanted[name]}` === `${this.wanted()[name]}`);
    while (!fresh && !fits()) await this.prepare();
    const page = fresh ? await this.#ask(this.wanted(), true) : this.#next.page;
    this.#next = null;
    this.#passedOver = [...this.#passedOver, ...skipped].slice(-MOST_PASSED_OVER);
    return page;
  }
}
