// Whether a person can have seen an image. Nothing is answered for one that they cannot have.

export const TO_SEE = 350;  // Milliseconds. A press that comes sooner was meant for what was there before.

export class Sight {
  #loaded = new WeakMap();
  #moved = 0;

  // `frame` is the element that the images scroll in.
  constructor(frame) {
    this.frame = frame;
    frame.addEventListener("scroll", () => this.pause());
    window.addEventListener("resize", () => this.pause());
  }

  watch(image) {
    image.addEventListener("load", () => this.#loaded.set(image, performance.now()));
    return image;
  }

  // Things have moved, so the time to see them starts again.
  pause() { this.#moved = performance.now(); }
  // Whether another page is on its way.
  busy() { return document.body.ariaBusy === "true"; }
  still() { return !this.busy() && performance.now() - this.#moved > TO_SEE; }
  appeared(image) { return !this.busy() && performance.now() - (this.#loaded.get(image) ?? Infinity) > TO_SEE; }

  // Whether all of the element is in the frame, but for that share of its height at either end.
  holds(node, slack = 0) {
    const box = node.getBoundingClientRect(), view = this.frame.getBoundingClientRect(), margin = slack * box.height + 1;
    return box.top + margin >= view.top && box.bottom - margin <= view.bottom;
  }
}
