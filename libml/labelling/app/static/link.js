// The line to the server. Changes go one at a time and in order, and are repeated until they arrive.

const POLL = 800;  // Milliseconds.

export class Refusal extends Error {}

export async function call(route, body) {
  const response = await fetch(route, {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)});
  if (response.ok) return response.json();
  if (response.status === 403) throw new Error("The server has been started again.");
  throw new Refusal(response.status === 409 ? (await response.json()).error : `The server failed (${response.status}). Its terminal says why.`);
}

export class Link {
  waiting = [];
  lost = false;
  #wake = () => {};

  // `shown` gives the images to ask about. `heard` gets each status that has all of this tab's changes.
  constructor({shown, heard, refused, changed}) {
    Object.assign(this, {shown, heard, refused, changed});
    window.onbeforeunload = event => { if (this.waiting.length) event.preventDefault(); };
  }

  // The promise has the reply, or nothing if the change was refused.
  act(change) {
    return new Promise(resolve => {
      this.waiting.push({change: {id: `${Date.now()} ${Math.random()}`, ...change}, resolve});
      this.changed();
      this.#wake();
    });
  }

  settled() { return this.waiting.length ? new Promise(resolve => this.waiting.push({resolve})) : Promise.resolve(); }
  hurry() { this.#wake(); }

  async run(isBusy) {
    for (;;) {
      const [next] = this.waiting;
      let reply;
      try {
        reply = await call(next?.change ? "act" : "status", {...next?.change, shown: this.shown()});
        this.lost = false;
      } catch (error) {
        this.lost = !(error instanceof Refusal);
        if (!this.lost) this.refused(error.message, Boolean(next?.change));
      }
      if (next && !this.lost) this.waiting.shift();
      if (reply && !this.waiting.length) this.heard(reply);
      if (!this.lost) next?.resolve(reply);
      this.changed();
      if (this.lost || !(this.waiting.length || (next && !reply)))
        await new Promise(resolve => setTimeout(this.#wake = resolve, isBusy() && !this.lost ? POLL / 8 : POLL));
    }
  }
}
