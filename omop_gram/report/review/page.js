// The list, the chosen code and the keyboard. All text goes in through textContent, never as markup.
const $ = (id) => document.getElementById(id);
const ROW_HEIGHT = parseInt(getComputedStyle(document.body).getPropertyValue("--row"));
const MARKS = { approved: "✓", flagged: "⚑", unmatched: "∅", confident: "●", doubtful: "○" };
const percent = (share) => `${(Math.floor(share * 1000 + 1e-9) / 10).toFixed(1)}%`; // Down, so that 100% means all.
const count = (number) => number.toLocaleString("en");
const standing = (code) => code.note.verdict ?? (code.status === "confident" ? "confident" : "doubtful");

const totalRows = codes.reduce((sum, code) => sum + code.rows, 0);
const weight = (code) => (totalRows ? code.rows / totalRows : 1 / codes.length);
codes.reduce((sum, code) => (code.runningShare = sum + weight(code)), 0);

let shown = []; // Fixed until the search or filter changes, so that a code does not vanish as it is decided.
let position = 0;
let choice = 0;
const undoStack = [];

function element(name, text = "", className = "") {
  return Object.assign(document.createElement(name), { textContent: text, className });
}

// Only the rows in sight exist, which keeps 10,000 codes as quick as ten.
function drawList() {
  const first = Math.floor($("list").scrollTop / ROW_HEIGHT);
  const inSight = shown.slice(first, first + Math.ceil($("list").clientHeight / ROW_HEIGHT) + 1);
  $("rows").replaceChildren(...inSight.map((code, i) => {
    const row = element("div", "", "row");
    const target = code.note.verdict ? code.note.target : code.candidates[0];
    row.append(
      element("span", MARKS[standing(code)], standing(code)),
      element("span", code.name || code.code),
      element("span", count(code.rows)),
      element("span"),
      element("span", [code.code, code.specimen, code.unit || "no unit"].filter(Boolean).join(" · ") + (target ? ` → ${target.loinc}` : "")),
      element("span", percent(code.runningShare)),
    );
    Object.assign(row, { role: "option", ariaSelected: first + i === position, onclick: () => go(first + i) });
    row.style.top = `${(first + i) * ROW_HEIGHT}px`;
    return row;
  }));
}

// Candidates often differ by a word or two, so a runner-up's name marks those that the first one lacks.
function drawName(name, first) {
  const words = (text) => text.split(/([\s,[\]]+)/);
  const known = new Set(words(first));
  const heading = element("strong");
  heading.append(...words(name).map((word, i) => (i % 2 || known.has(word) ? word : element("mark", word))));
  return heading;
}

function say(text, className = "") {
  Object.assign($("message"), { textContent: text, className });
}

function drawCandidate(code, candidate, i) {
  const about = element("div");
  const concept = candidate.conceptId ? ` · concept ${candidate.conceptId}` : "";
  about.append(
    drawName(candidate.name, code.candidates[0].name),
    element("p", `LOINC ${candidate.loinc}${concept} · probability ${Math.round(100 * candidate.probability)}%`, "target"),
    element("p", candidate.evidence, "evidence"),
  );
  const item = element("li");
  item.append(element("kbd", i + 1), about, plot(code, candidate.reference));
  return Object.assign(item, { ariaCurrent: i === choice, onclick: () => choose(i) });
}

function inWords(code) {
  const { target } = code.note;
  const doubt = code.status === "no_match" ? "probably none of these" : "needs a close look";
  return {
    approved: `approved: LOINC ${target?.loinc} ${target?.name || "(looked up when the file is applied)"}`,
    flagged: target ? `flagged: not LOINC ${target.loinc}` : "flagged",
    unmatched: "no match",
    confident: "confident proposal",
    doubtful: code.candidates.length ? doubt : "no candidate: type a LOINC code",
  }[standing(code)];
}

function drawCode() {
  const code = shown[position];
  $("nothing").hidden = Boolean(code);
  $("code").hidden = !code;
  if (!code) return;
  const unit = code.unit ? `unit ${code.unit}${code.ucum && code.ucum !== code.unit ? ` (read as ${code.ucum})` : ""}` : "no unit";
  $("name").textContent = code.name || code.code;
  $("verdict").textContent = `${MARKS[standing(code)]} ${inWords(code)}`;
  $("verdict").className = standing(code);
  $("facts").textContent = [
    `code ${code.code}${code.source && ` of ${code.source}`}`,
    unit,
    code.specimen,
    `${count(code.rows)} rows`,
    code.shortfall,
    code.deciles && `80% between ${figure(code.deciles[0])} and ${figure(code.deciles[8])}`,
    code.normal && `normal ${figure(code.normal[0])} to ${figure(code.normal[1])}`,
  ].filter(Boolean).join(" · ");
  $("comment").value = code.note.comment ?? "";
  $("candidates").replaceChildren(...code.candidates.map((candidate, i) => drawCandidate(code, candidate, i)));
}

function drawProgress() {
  const decided = codes.filter((code) => code.note.verdict);
  const share = (some) => some.reduce((sum, code) => sum + weight(code), 0);
  const approved = share(decided.filter((code) => code.note.verdict === "approved"));
  $("meter-approved").style.width = percent(approved);
  $("meter-other").style.width = percent(share(decided) - approved);
  $("coverage").textContent = `${percent(approved)} of ${totalRows ? "results" : "codes"} covered · `
    + `${count(decided.length)} of ${count(codes.length)} codes decided`;
  $("saved").textContent = storage.failed ? "This browser cannot keep decisions: save the file before you close the page."
    : storage.get("unsaved") ? "Kept in this browser, not yet in a file" : "";
  $("saved").className = storage.failed ? "flagged" : "";
}

function go(to) {
  position = Math.max(0, Math.min(shown.length - 1, to));
  const code = shown[position];
  choice = Math.max(0, code?.candidates.findIndex((candidate) => candidate.loinc === code.note.target?.loinc) ?? 0);
  const list = $("list");
  const top = position * ROW_HEIGHT;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + 3 * ROW_HEIGHT - list.clientHeight));
  $("detail").scrollTop = 0;
  $("typed").value = "";
  say("");
  drawList();
  drawCode();
  drawProgress();
}

function choose(i) {
  if (!shown[position]?.candidates[i]) return;
  choice = i;
  drawCode();
  $("candidates").children[i].scrollIntoView({ block: "nearest" });
}

function filter() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const wanted = $("filter").value;
  const fits = (code) => wanted === "all" || wanted === standing(code) || (wanted === "open" && !code.note.verdict);
  shown = codes.filter((code) => fits(code) && words.every((word) => code.words.includes(word) || code.note.target?.loinc === word));
  $("shown").textContent = `${count(shown.length)} of ${count(codes.length)} codes`;
  $("rows").style.height = `${shown.length * ROW_HEIGHT}px`;
  go(shown.findIndex((code) => !code.note.verdict));
}

function change(code, note) {
  undoStack.push([code, code.note]);
  record(code, note);
  storage.set("unsaved", true);
}

function decide(verdict, candidate) {
  const code = shown[position];
  if (!code || (verdict === "approved" && !candidate)) return;
  const target = candidate && { loinc: candidate.loinc, conceptId: candidate.conceptId, name: candidate.name };
  change(code, { verdict, target, comment: code.note.comment, by: $("reviewer").value.trim(), on: Date.now() });
  const next = shown.findIndex((other, i) => i > position && !other.note.verdict);
  go(verdict && next >= 0 ? next : position);
  if (verdict) say(`${MARKS[verdict]} ${code.name || code.code} – ${inWords(code)}. Press u to undo.`);
}

function approveTyped() {
  const loinc = $("typed").value.trim().replace(/^LOINC:?\s*/i, "");
  if (!isLoinc(loinc)) {
    say(`“${loinc}” is not a LOINC code: check its digits, such as 2823-3.`, "error");
    return;
  }
  $("typed").blur();
  decide("approved", targets.find((target) => target.loinc === loinc) ?? { loinc, conceptId: 0, name: "" });
}

function undo() {
  if (!undoStack.length) return;
  const [code, note] = undoStack.pop();
  record(code, note);
  storage.set("unsaved", true);
  if (!shown.includes(code)) {
    [$("search").value, $("filter").value] = ["", "all"];
    filter();
  }
  go(shown.indexOf(code));
}

function save() {
  const link = element("a");
  link.href = URL.createObjectURL(new Blob([usagiFile()], { type: "text/csv" }));
  link.download = data.fileName;
  link.click();
  storage.set("unsaved", null);
  drawProgress();
}

const candidate = (i = choice) => shown[position]?.candidates[i];
const MOVES = {
  j: () => go(position + 1),
  k: () => go(position - 1),
  ArrowDown: () => go(position + 1),
  ArrowUp: () => go(position - 1),
  PageDown: () => go(position + 10),
  PageUp: () => go(position - 10),
  Home: () => go(0),
  End: () => go(Infinity),
  ArrowRight: () => choose(choice + 1),
  ArrowLeft: () => choose(choice - 1),
};
const ACTIONS = {
  a: ($("approve").onclick = () => decide("approved", candidate())),
  f: ($("flag").onclick = () => decide("flagged", candidate())),
  n: ($("unmatched").onclick = () => decide("unmatched")),
  c: ($("clear").onclick = () => decide()),
  s: ($("save").onclick = save),
  Enter: () => decide("approved", candidate()),
  u: undo,
  t: () => $("typed").focus(),
  m: () => shown[position] && $("comment").focus(),
  r: () => $("reviewer").select(),
  "/": () => $("search").select(),
  v() {
    $("filter").selectedIndex = ($("filter").selectedIndex + 1) % $("filter").length;
    filter();
  },
};
for (let rank = 1; rank <= 9; rank++) ACTIONS[rank] = () => decide("approved", candidate(rank - 1));

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input, select")) {
    if (event.key !== "Enter" && event.key !== "Escape") return;
    event.preventDefault();
    if (event.target === $("typed") && event.key === "Enter") approveTyped();
    else event.target.blur();
    return;
  }
  if (event.key === "Enter" && event.target.matches("button")) return;
  // A key that is held down may scroll, but must not approve codes that nobody has seen.
  const action = MOVES[event.key] ?? (event.repeat ? undefined : ACTIONS[event.key]);
  if (!action) return;
  event.preventDefault();
  action();
};
// A button or menu that kept the focus after a click would swallow the next key.
document.onmousedown = (event) => event.target.closest("button") && (document.activeElement.blur(), event.preventDefault());
$("filter").onchange = () => ($("filter").blur(), filter());
$("search").oninput = filter;
$("list").onscroll = window.onresize = drawList;
$("comment").oninput = () => {
  record(shown[position], { ...shown[position].note, comment: $("comment").value });
  storage.set("unsaved", true);
};
$("reviewer").value = storage.get("reviewer") ?? "";
$("reviewer").oninput = () => storage.set("reviewer", $("reviewer").value.trim());
window.onstorage = (event) => {
  const code = codes.find((code) => storage.prefix + code.key === event.key);
  if (!code) return;
  restore(code);
  go(position);
};
window.onbeforeunload = (event) => {
  if (storage.failed && undoStack.length) event.preventDefault();
};
filter();
