// The screens that have no images. Each takes the server's status, and returns its elements.

import {button, counted, element, number} from "./dom.js";
import {TAGS} from "./pile.js";

const SAMPLE = 130, MORE = 50;
const STEPS = {opening: "Opening the files", decoding: "Reading the pictures", hashing: "Reading the pictures", features: "Looking at the images"};

const heading = text => element("h2", {}, text);
const text = (words, className = "") => words && element("p", {className}, words);
const choices = (...buttons) => element("div", {className: "choices"}, ...buttons);
const main = {className: "main"};

// A step with no total is a whole sentence, as for a download.
const stepOf = ({step}) => step && !step[2] ? step[0]
  : step && step[1] < step[2] ? `${STEPS[step[0]] ?? "Working"}: ${number(step[1])} of ${number(step[2])}` : "Getting ready";

export const looking = status => [heading("Looking…"), text(status.step ? `${stepOf(status)}…` : "This takes a while in a large pile.")];

export function opening(status, {subfolders}) {
  const {question, step, name} = status;
  if (question.length) {
    const some = question.slice(0, 6).join(", ") + (question.length > 6 ? ` and ${number(question.length - 6)} more` : "");
    return [heading("Are the subfolders your classes?"), text(`${name} has the subfolders ${some}.`),
      choices(button("Yes, take them as labels", () => subfolders(true), main), button("No, start with no labels", () => subfolders(false)))];
  }
  const going = step && step[1] < step[2];
  return [heading(`Opening ${name}`), element("progress", going ? {value: step[1], max: step[2]} : {}), text(`${stepOf(status)}…`),
    text("You can begin as soon as the first images are ready. The very first start also downloads and prepares the network.", "quiet")];
}

export const notice = (title, words, ...buttons) => [heading(title), text(words), choices(...buttons.map(([name, action], n) => button(name, action, n ? {} : main)))];

export function check(status, {draw, go}) {
  const {whole, classes, pending, checked, stale, verdict, answered, total} = status;
  if (!whole) return notice("Check the labels", "A check is drawn from all the images, and some are not ready yet.", ["Go on labelling", () => go("label")]);
  if (!classes.length) return notice("Check the labels", "There are no labels to check yet.", ["Label some images", () => go("label")]);
  if (status.fitted !== status.version) return [heading("Check the labels"), text("Working it out…")];
  const size = Math.min(checked && !stale ? MORE : SAMPLE, total - answered), finish = button("Finish", () => go("finish"), checked && !stale || !size ? main : {});
  const start = pending && !stale ? button(`Go on with the ${number(pending)} that are left`, () => draw(pending), main)
    : size && button(checked && !stale ? `Check ${number(size)} more` : `Check ${counted(size, "image")}`, () => draw(size), checked && !stale ? {} : main);
  return [heading("Check the labels"), text(verdict, "verdict"),
    text(!size ? "" : stale ? "Since the last check, images have arrived or labels have changed. Each of those counts as wrong until a new check covers it."
      : checked ? "You may check more at any time. The figure stays true, and usually rises."
      : "You label a random sample, without seeing the model's guesses. That shows how many of all the labels are right." + (TAGS ? " A label counts as right only if every one of its tags is." : "")),
    choices(start || null, verdict && finish)];
}

export function finish(status, {finish, go}) {
  const {whole, classes, none, verdict, finish: job} = status;
  if (!whole) return notice("Finish", "Some images are not ready yet.", ["Go on labelling", () => go("label")]);
  if (!classes.length) return notice("Finish", "There are no labels yet.", ["Label some images", () => go("label")]);
  const copies = element("input", {type: "checkbox", checked: true, id: "copies"});
  const small = element("input", {type: "checkbox", id: "small"});
  const row = (tag, ...cells) => element("tr", {}, ...cells.map(cell => element(tag, {}, cell)));
  const sizes = [...classes, ...(none.count && !TAGS ? [none] : [])].sort((a, b) => b.count - a.count);
  const made = job?.made && job.current;
  return [heading(made ? "Finished" : "Finish"),
    text(verdict || "The labels have not been checked, so nobody knows how many are right.", verdict ? "verdict" : ""),
    ...made ? [
      job.command && element("h3", {}, "The model on new images"),
      job.command && text(job.estimate || "Its accuracy has not been measured. That of this pile's labels does not hold for other videos, patients or places.", "estimate"),
      element("dl", {id: "made"}, ...job.made.flatMap(([what, path]) => [element("dt", {}, what), element("dd", {}, element("code", {}, path))])),
      job.command && element("h3", {}, "To label other images"), job.command && element("code", {}, job.command),
      text("You can close this tab, and stop the command with Ctrl-C.", "quiet"),
    ] : job?.busy ? [element("progress"), text("Writing the results and making the model…")] : [
      text(job?.error, "problem"),
      element("label", {}, copies, ` Also copy the images into a folder for each ${TAGS ? "tag" : "class"}`),
      !TAGS && element("label", {}, small, " Make the model small and fast, which takes up to ten minutes more"),
      choices(button("Write the results", () => finish(copies.checked, small.checked), main), !verdict && button("Check first", () => go("check"))),
    ],
    element("h3", {}, `Images ${TAGS ? "with each tag" : "of each class"}`),
    element("table", {}, row("th", TAGS ? "Tag" : "Class", "Your answers", "In all", ...verdict ? ["95% interval"] : []),
      ...sizes.map(one => row("td", one.name, number(one.answers), number(one.count), ...verdict ? [`${number(one.low)} to ${number(one.high)}`] : [])))];
}
