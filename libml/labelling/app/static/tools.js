// The bar above the images, on the screens that page through a list.

import {button, counted, element, number} from "./dom.js";

const ORDERS = {surest: "Surest first", unsure: "Least sure first", answers: "Your answers", looks: "By their looks"};
const REVIEWS = {doubtful: "Doubtful labels", copies: "Copies", junk: "Junk"};

function select(label, options, value, change) {
  const made = element("select", {ariaLabel: label, onchange: () => change(made.value)},
    ...options.map(([one, text]) => element("option", {value: one}, text)));
  made.value = value;
  return made;
}

// `place` is {kind, start, count, shown, total, ...}, and `go` takes what is to differ in it. Each of
// the `names` comes with its short form.
// `copies` has the number of exact ones, whether they are `dropped`, and a function to `drop` them or not.
export function tools(place, names, go, {copies, dropped, drop}) {
  const {kind, start, count, shown, total} = place, last = Math.max(Math.ceil(total / count) - 1, 0);
  const own = kind === "browse" ? [
    select("Class", names, place.name, name => go({name, start: 0, splitting: false})),
    select("Order", Object.entries(ORDERS), place.order, order => go({order, start: 0})),
  ] : kind === "similar" ? [element("b", {}, `Like ${place.like}`)]
    : kind === "search" ? [element("b", {}, `“${place.words}”`)]
    : Object.entries(REVIEWS).map(([one, text]) => button(text, () => go({kind: one, start: 0}), {ariaPressed: one === kind}));
  const slider = element("input", {type: "range", ariaLabel: "Place in the list", max: last, value: Math.round(start / count),
    disabled: !last, onchange: () => go({start: slider.value * count})});
  if (kind === "copies" && copies) {
    own.push(button(`${dropped ? "Keep" : "Drop"} ${counted(copies, "exact copy", "exact copies")}`, () => drop(!dropped),
      {title: "Whether the tables, the counts and the class folders have every file of a picture, or only its first. No file is deleted."}));
  }
  return [...own, slider,
    element("span", {className: "place"}, total ? `${number(start + 1)} to ${number(start + shown)} of ${number(total)}` : ""),
    button("‹", () => go({start: Math.max(start - count, 0)}), {ariaLabel: "Previous page", disabled: !start}),
    button("›", () => go({onward: true}), {ariaLabel: "Next page", disabled: start + shown >= total})];
}
