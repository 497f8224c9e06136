// Parses the TAP that a test file prints. That covers every version of node-tap, whose runner starts
// one process for each file, and other libraries that print TAP, such as QUnit.

const { Report, canReport, isProjectScript, mainScript } = require("./report.cjs");

const TAP_PROGRAM = /\/node_modules\/(qunit|brittle|pta)\//;
const TEST_POINT = /^( *)(not )?ok\b *\d* *-? *(.*?)(?: *(?<!\\)# *(skip|todo|time=)(.*?))?(?: *(\{))?$/i;
const INDENT_WIDTH = 4;

function unescape(title) {
  return title.replace(/\\([\\#])/g, "$1");
}

/** Return a stack trace from the YAML `diagnostics` of a failure, as other runners give one. */
function describeFailure(title, diagnostics) {
  const type = /^ *type: (\w*Error)$/m.exec(diagnostics)?.[1] ?? "AssertionError";
  const stack = diagnostics.split(/^ *stack: .*\n/m)[1] ?? "";
  const frames = stack.match(/[^\s(]+:\d+:\d+/g) ?? [];
  return [`${type}: ${title}`, ...frames.map((frame) => `    at ${frame}`)].join("\n");
}

/** A subtest is one test, which its own assertions decide. A top-level assertion is one too. */
class TapParser {
  constructor(report, file) {
    this.report = report;
    this.file = file;
    this.subtests = []; // Those that are open, outermost first.
    this.failure = null; // The last failed assertion, until its diagnostics end.
    this.diagnosticsIndent = null;
    this.plannedCount = null;
    this.topLevelCount = 0;
  }

  parseLine(line) {
    if (this.parseDiagnostics(line)) return;
    const heading = /^( *)# Subtest(?:: (.*))?$/.exec(line);
    const point = TEST_POINT.exec(line);
    if (heading) {
      this.openSubtest(heading[1].length / INDENT_WIDTH, heading[2] ?? "");
    } else if (point?.[6] && point[4]) {
      // Before version 18, a buffered subtest's result comes first, and its body is in braces.
      this.openSubtest(point[1].length / INDENT_WIDTH, point[3]).result = point;
    } else if (point) {
      this.addPoint(point);
    } else if (/^ *\}$/.test(line)) {
      const result = this.subtests[line.indexOf("}") / INDENT_WIDTH]?.result;
      if (result) this.addPoint(result);
    } else if (/^1\.\.\d/.test(line)) {
      this.plannedCount = parseInt(line.slice("1..".length));
    }
    if (this.plannedCount !== null && this.topLevelCount >= this.plannedCount) this.report.finish();
  }

  /** Return whether `line` belongs to a YAML block. */
  parseDiagnostics(line) {
    if (this.diagnosticsIndent === null) {
      this.diagnosticsIndent = /^( +)---$/.exec(line)?.[1] ?? null;
      if (this.diagnosticsIndent === null) this.flushFailure();
      return this.diagnosticsIndent !== null;
    }
    if (line === `${this.diagnosticsIndent}...`) {
      this.diagnosticsIndent = null;
      this.flushFailure();
    } else if (this.failure) {
      this.failure.diagnostics += `${line}\n`;
    }
    return true;
  }

  openSubtest(depth, title) {
    const subtest = { title: unescape(title), hasFailed: false, hasFailedChild: false };
    this.subtests.splice(depth, Infinity, subtest);
    return subtest;
  }

  addPoint([, indent, isFailure, text, directive, reason]) {
    const depth = Math.floor(indent.length / INDENT_WIDTH);
    const [closed] = this.subtests.splice(depth);
    const parent = this.subtests[depth - 1];
    const scopes = this.subtests.map(({ title }) => title);
    const title = closed?.title || unescape(text) || "(unnamed)";
    if (depth === 0) this.topLevelCount += 1;

    if (/skip|todo/i.test(directive)) {
      this.report.addTest(this.file, [...scopes, title], "skipped", reason.trim());
    } else if (!isFailure) {
      if (closed || !parent) this.report.addTest(this.file, [...scopes, title], "passed");
    } else if (closed) {
      if (parent) parent.hasFailedChild = true;
      const isExplained = closed.hasFailed || closed.hasFailedChild;
      if (!isExplained) this.failure = { titles: [...scopes, title], title, diagnostics: "" };
    } else if (!parent?.hasFailed) {
      if (parent) parent.hasFailed = true;
      this.failure = { titles: parent ? scopes : [title], title, diagnostics: "" };
    }
  }

  flushFailure() {
    if (!this.failure) return;
    const { titles, title, diagnostics } = this.failure;
    this.failure = null;
    this.report.addTest(this.file, titles, "failed", describeFailure(title, diagnostics));
  }
}

exports.install = () => {
  const isTestFile = isProjectScript(mainScript) && !process.execArgv.includes("--test");
  if (!isTestFile && !TAP_PROGRAM.test(mainScript)) return;
  let parser = null;
  let partialLine = "";
  const { write } = process.stdout;
  process.stdout.write = function (chunk, ...parameters) {
    if (!parser && canReport() && String(chunk).startsWith("TAP version")) {
      parser = new TapParser(Report.start("TAP"), isTestFile ? mainScript : "");
    }
    if (parser) {
      const lines = (partialLine + chunk).split("\n");
      partialLine = lines.pop();
      for (const line of lines) parser.parseLine(line);
    }
    return write.call(this, chunk, ...parameters);
  };
  process.on("exit", (exitCode) => {
    parser?.flushFailure();
    const isLoadFailure = exitCode !== 0 && "TAP_CHILD_ID" in process.env;
    const report = isLoadFailure ? Report.start("TAP") : null;
    report?.finish();
    report?.addTest(mainScript, [], "error", `The file exited with ${exitCode} before any test`);
  });
};
