// An answer by a single key, such as 3. The key may also begin a name, as in "3d print", so its
// answer is shown at once and recorded only when no more of a name has followed.

import {TO_SEE} from "./sight.js";

const TO_TYPE = 900;  // Milliseconds.

export class Shortcut {
  #last = null;

  constructor(board) {
    this.board = board;
    for (const kind of ["pointerdown", "beforeunload", "pagehide"]) window.addEventListener(kind, () => this.settle(), true);
    window.addEventListener("blur", () => this.settle());
  }

  // `give` makes the answer.
  press(key, give) {
    this.settle();
    const aim = this.board.aim();
    this.board.defer(give);
    const moved = aim.length !== 1 || aim[0] !== this.board.aim()[0];
    this.#last = {text: key, moved, at: performance.now(), timer: setTimeout(() => this.settle(), TO_TYPE)};
  }

  // Whether the key is the last one again, too soon to be meant for the next image. It is then used up.
  absorbs(key) {
    if (!this.#tooSoon() || key !== this.#last.text.at(-1)) return false;
    Object.assign(this.#last, {text: this.#last.text + key, at: performance.now()});
    return true;
  }

  // If a further character makes the last key the start of a name, that text. Its answer is taken back.
  startOfName(isShortcut) {
    if (!this.#last || (isShortcut && !this.#tooSoon())) return "";
    const {text} = this.#last;
    this.board.takeBack();
    this.settle();
    return text;
  }

  settle() {
    clearTimeout(this.#last?.timer);
    this.#last = null;
    this.board.flush();
  }

  #tooSoon() { return Boolean(this.#last?.moved) && performance.now() - this.#last.at < TO_SEE; }
}
