// What a class may be called. These are the rules of data/class_names.py.

export const NO_CLASS = "no class";
const LONGEST = 200;

export function tidied(typed) {
  const name = typed.normalize().trim();
  return name.normalize("NFKC").toLowerCase().replace(/[\0- ._-]/g, "") === "noclass" ? NO_CLASS : name;
}

export function problemWith(name) {
  if (!name) return "A class needs a name.";
  if ([...name].length > LONGEST) return `A name has at most ${LONGEST} characters.`;
  return /[\0-\x1f\x85]|\p{Surrogate}/u.test(name) ? "That name has a character that is no text." : "";
}

export const folded = text => text.toLowerCase();

// The names that the text may be a part or a misspelling of, the closest first.
export function resembling(text, names) {
  const own = folded(text), slips = own.length < 3 ? 0 : own.length < 8 ? 1 : 2;
  const distance = name => Math.abs(name.length - own.length) > slips ? Infinity : edits(own, name);
  const isPart = name => own.length < 3 ? name.startsWith(own) : name.includes(own);
  return names.map(name => [name, distance(folded(name))]).filter(([name, far]) => far <= slips || isPart(folded(name)))
    .sort(([a, first], [b, second]) => Math.min(first, LONGEST) - Math.min(second, LONGEST) || a.length - b.length).map(([name]) => name);
}

// The fewest letters to add, drop, change or swap (the optimal string alignment distance).
function edits(a, b) {
  const rows = [[...Array(b.length + 1).keys()]];
  for (let i = 1; i <= a.length; i++) {
    rows.push([i]);
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? rows[i - 2][j - 2] + 1 : Infinity;
      rows[i][j] = Math.min(rows[i - 1][j] + 1, rows[i][j - 1] + 1, rows[i - 1][j - 1] + (a[i - 1] !== b[j - 1]), swapped);
    }
  }
  return rows[a.length][b.length];
}

// A function that fits one of the names into room for so many characters, as far as it can. It leaves
// out only words that the names most like it have too, the first ones first, so no two look the same.
export function shortener(names) {
  const wordsOf = name => name.match(/\p{Lu}?\p{Ll}{1,12}|\p{N}{1,6}|./gsu), following = new Map();
  const starts = words => words.map((_, count) => words.slice(0, count).join(""));
  for (const name of names) {
    const words = [...wordsOf(name), ""];
    starts(words).forEach((start, place) => following.set(start, (following.get(start) ?? new Set()).add(words[place])));
  }
  return (name, room) => {
    if (name.length <= room || !following.has(name)) return name;
    const words = wordsOf(name), telling = starts([...words, ""]).map(start => following.get(start).size > 1);
    const text = () => words.join("").replace(/\0[\0\s]*/g, "…");
    for (let place = 0; place < Math.min(telling.lastIndexOf(true), words.length - 1) && text().length > room; place++)
      if (!telling[place]) words[place] = "\0";
    return text();
  };
}
