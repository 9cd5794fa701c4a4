// The offline page's work. Each change has a key of its own in the browser's storage, so no tab can
// overwrite another's. Images go by their contents, so a page that is made again finds its answers.

export class Journal {
  problem = "";
  #unstored = new Map();

  // Chromium silently gives a page an empty storage that keeps nothing, if it asks before the browser
  // has registered it (DOMStorageContextWrapper::IsRequestValid). Locks answer only after that.
  static async open(work, changed) {
    await Promise.allSettled([navigator.locks?.query()]);
    return new Journal(work, changed);
  }

  constructor(work, changed) {
    this.work = work;
    this.prefix = `fewlabels ${work.pile} `;
    window.addEventListener("storage", changed);
  }

  add(event) {
    const last = Number(this.#events().at(-1)?.key.slice(this.prefix.length).split(" ")[1] ?? 0);
    const key = `${this.prefix}event ${String(last + 1).padStart(9, "0")} ${Math.random()}`;
    this.#store(key, {...event, page: this.work.data});
  }

  // The answers by image, what the table's classes are now called, and the stacks of undo and redo.
  read() {
    const events = this.#events(), off = new Set(), answers = new Map(), renamed = new Map();
    let undone = [];
    for (const event of events) {
      if (event.do === "undo") off.add(event.of);
      if (event.do === "redo") off.delete(event.of);
      if (event.page !== this.work.data) continue;
      const target = events.find(one => one.key === event.of);
      undone = event.do === "undo" ? [...undone, target] : event.do === "redo" ? undone.filter(one => one !== target) : [];
    }
    const done = events.filter(event => !event.of && !off.has(event.key));
    for (const event of done) {
      for (const row of event.rows ?? []) answers.set(row.id, {...row});
      if (event.do !== "rename") continue;
      for (const [id, row] of answers) {
        if (row.label === event.old) row.label = event.name;
        if (!row.label) answers.delete(id);
      }
      // A later table has had this change already.
      for (const name of event.data === this.work.data ? this.work.classes : [])
        if ((renamed.get(name) ?? name) === event.old) renamed.set(name, event.name);
    }
    const own = new Set(this.work.cards.map(card => card.id));
    for (const [id, row] of answers) if (row.data !== this.work.data && !own.has(id)) answers.delete(id);
    return {answers, renamed, undone, done: done.filter(event => event.page === this.work.data)};
  }

  // Each class's place among the keys. It keeps that in later rounds.
  slots(names, renamed) {
    const key = `${this.prefix}slots`, stored = new Map(this.#entries().get(key) ?? []), slots = new Map();
    const formerly = name => [name, ...[...renamed].filter(pair => pair[1] === name).map(pair => pair[0])];
    const isFree = slot => slot !== undefined && ![...slots.values()].includes(slot);
    for (const name of names) {
      const slot = formerly(name).map(one => stored.get(one)).find(isFree);
      if (slot !== undefined) slots.set(name, slot);
    }
    for (const name of names.filter(name => !slots.has(name)))
      slots.set(name, [...names.keys()].find(isFree));
    if ([...slots].some(([name, slot]) => stored.get(name) !== slot)) this.#store(key, [...new Map([...stored, ...slots])]);
    return slots;
  }

  #events() {
    return [...this.#entries()].filter(([key]) => key.startsWith(`${this.prefix}event`))
      .sort(([a], [b]) => a < b ? -1 : 1).map(([key, event]) => ({...event, key}));
  }

  #entries() {
    let stored = [];
    try {
      stored = Object.keys(localStorage).filter(key => key.startsWith(this.prefix)).map(key => [key, JSON.parse(localStorage[key])]);
    } catch { /* #store will say so. */ }
    return new Map([...stored, ...this.#unstored]);
  }

  #store(key, value) {
    try {
      localStorage.setItem(key, JSON.stringify(value));
    } catch {
      this.#unstored.set(key, value);
      this.problem = "This browser will not keep your work. Save the table before you leave.";
    }
  }
}
