// The codes, what the reviewer decided about them, and the Usagi file that says so.
const data = JSON.parse(document.getElementById("data").textContent);
const codes = data.codes;
const targets = data.targets.map(([loinc, conceptId, name]) => ({ loinc, conceptId, name }));

// Browsers give all local files one storage, so each page keeps to its own path. One entry a code lets two tabs share it.
const storage = {
  failed: false,
  prefix: `omop-gram/1/${location.pathname}/`,
  get(key) {
    try {
      return JSON.parse(localStorage.getItem(this.prefix + key));
    } catch {
      this.failed = true;
      return null;
    }
  },
  set(key, value) {
    try {
      if (value === null) localStorage.removeItem(this.prefix + key);
      else localStorage.setItem(this.prefix + key, JSON.stringify(value));
    } catch {
      this.failed = true;
    }
  },
};

for (const code of codes) {
  code.candidates = code.candidates.map(([target, probability, evidence, reference]) => (
    { ...targets[target], probability, evidence, reference: data.references[reference] }
  ));
  code.key = JSON.stringify([code.source, code.code, code.unit, code.name]);
  code.words = [code.source, code.code, code.name, code.unit, code.specimen, code.candidates[0]?.name, ...code.candidates.map((c) => c.loinc)]
    .join(" ").toLowerCase();
  restore(code);
}

// A note is { verdict, target, comment, by, on }. The verdict is "approved", "flagged", "unmatched" or absent.
function restore(code) {
  code.note = storage.get(code.key) ?? {};
  // Once applied, a flag takes its candidate off the list. The page that is written next starts that code afresh.
  const { verdict, target, comment } = code.note;
  if (verdict === "flagged" && target && !code.candidates.some((c) => c.loinc === target.loinc)) code.note = { comment };
}

function record(code, note) {
  code.note = note;
  storage.set(code.key, note.verdict || note.comment ? note : null);
}

function isLoinc(text) {
  if (!/^\d{1,7}-\d$/.test(text)) return false;
  const digits = [...text.replace("-", "")].reverse().map(Number);
  return digits.reduce((sum, digit, i) => sum + (i % 2 ? 2 * digit - (digit > 4 ? 9 : 0) : digit), 0) % 10 === 0;
}

function usagiRow(code) {
  const { verdict, target, comment = "", by, on } = code.note;
  const cells = { comment };
  if (verdict) {
    const candidate = code.candidates.find((c) => c.loinc === target?.loinc);
    const conceptId = (candidate ?? target)?.conceptId ?? 0;
    Object.assign(cells, {
      mappingStatus: verdict === "flagged" ? "FLAGGED" : "APPROVED",
      equivalence: { approved: "EQUAL", flagged: "UNREVIEWED", unmatched: "UNMATCHED" }[verdict],
      statusSetBy: by || storage.get("reviewer") || "",
      statusSetOn: on,
      conceptId,
      conceptName: target?.name ?? "Unmapped",
      domainId: target ? "Measurement" : "",
      matchScore: (candidate?.probability ?? 0).toFixed(2),
      "ADD_INFO:loinc": target ? `LOINC:${target.loinc}` : "",
      "ADD_INFO:saved_target": `LOINC:${target?.loinc ?? ""} concept:${conceptId}`,
      "ADD_INFO:evidence": candidate?.evidence ?? "",
    });
  }
  return data.columns.map((name, i) => cells[name] ?? code.usagi[i]);
}

// The same escapes as the Python writer: Usagi's for backslashes and line breaks, and an apostrophe before a formula.
function csvCell(value) {
  let text = String(value).replaceAll("\\", "\\\\").replace(/\r\n|\r|\n/g, "\\n");
  if (/^'*[=+\-@\t]/.test(text)) text = `'${text}`;
  return /[",]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function usagiFile() {
  return [data.columns, ...codes.map(usagiRow)].map((row) => `${row.map(csvCell).join(",")}\n`).join("");
}
