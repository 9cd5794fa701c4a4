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
