// Writes the results of one run of a runner, as one JSON line for each test.

const { appendFileSync, mkdirSync, realpathSync, unlinkSync, writeFileSync } = require("fs");

const DIRECTORY_VARIABLE = "JANITOR_NODE_REPORTS";
const SPAWNED_VARIABLE = "JANITOR_NODE_SPAWNED";
const DRIVER_VARIABLE = "JANITOR_DRIVER";
const PRELOAD_OPTION = `--require ${__dirname}/preload.cjs`;
const RELATIVE_FRAME = /^( +at (?:[^(\n]*\()?)(?:file:\/\/)?(?=[\w.@][^\s:()]*:\d+)/gm;
const MAX_DETAIL_CHARACTERS = 10000;

const directory = process.env[DIRECTORY_VARIABLE];
const isSpawned = SPAWNED_VARIABLE in process.env;
const mainScript = resolveMainScript();
const startDirectory = process.cwd();
const { stringify } = JSON; // A test may replace it.

function resolveMainScript() {
  try {
    return realpathSync(require.resolve(process.argv[1]));
  } catch {
    return ""; // Node runs inline code, or `node --test` was given a glob.
  }
}

function isProjectScript(path) {
  return path.startsWith("/repo/") && !/\/(node_modules|\.yarn)\//.test(path);
}

/** Return false while another runner is active: what its tests start is not part of the suite. */
function canReport() {
  return DIRECTORY_VARIABLE in process.env;
}

function markChildrenAsSpawned() {
  process.env[SPAWNED_VARIABLE] = "1";
}

/** Record that a runner started, so that a run without results counts as one without tests. */
function announceRunner() {
  mkdirSync(directory, { recursive: true });
}

/** Add `options` to the command line that the runner is about to parse. */
function addOptions(...options) {
  const separatorIndex = process.argv.indexOf("--");
  process.argv.splice(separatorIndex < 0 ? process.argv.length : separatorIndex, 0, ...options);
}

function describeError(error) {
  const stack = String(error?.stack ?? "");
  const message = String(error?.message ?? error ?? "");
  if (stack.includes(message)) return stack;
  return `${error.name ? `${error.name}: ` : ""}${message}\n${stack}`;
}

/** Mocha and tap shorten the paths in a stack trace, which hides whose code a frame is. */
function resolveFrames(detail) {
  return detail.replace(RELATIVE_FRAME, (_match, prefix) => `${prefix}${startDirectory}/`);
}

class Report {
  /** Return null if another runner is active. */
  static start(runner) {
    return canReport() ? new Report(runner) : null;
  }

  constructor(runner) {
    announceRunner();
    this.runner = runner;
    this.prefix = `${directory}/${String(process.hrtime.bigint()).padStart(20, "0")}-${process.pid}`;
    this.lastFile = null;
    this.isFinished = false;
    this.savedEnvironment = {};
    for (const name of [DIRECTORY_VARIABLE, DRIVER_VARIABLE, "NODE_OPTIONS"]) {
      if (name in process.env) this.savedEnvironment[name] = process.env[name];
      delete process.env[name];
    }
    const ownOptions = this.savedEnvironment.NODE_OPTIONS?.split(PRELOAD_OPTION).join("").trim();
    if (ownOptions) process.env.NODE_OPTIONS = ownOptions;
  }

  /** `titles` are the enclosing suites and the test. They are empty if `file` did not load. */
  addTest(file, titles, status, detail = "") {
    if (file !== this.lastFile && !this.isFinished) this.markUnfinished(file);
    const test = {
      file: file ?? "",
      name: titles.filter(Boolean).join("::"),
      status,
      detail: resolveFrames(String(detail).slice(0, MAX_DETAIL_CHARACTERS)),
      // A script that spawns runners may stop at this failure, and its plan is not visible.
      ends_run: isSpawned && ["failed", "error"].includes(status),
    };
    appendFileSync(`${this.prefix}.tests`, `${stringify(test, replaceLoneSurrogates)}\n`);
  }

  /** Write the line that stays in the report if the process dies before `finish`. */
  markUnfinished(file) {
    this.lastFile = file;
    const detail = `${this.runner} stopped before its last test`;
    const line = { file: file ?? "", name: file ? "" : this.runner, status: "error", detail };
    writeFileSync(`${this.prefix}.unfinished`, `${stringify({ ...line, ends_run: true })}\n`);
  }

  finish() {
    if (this.lastFile !== null && !this.isFinished) unlinkSync(`${this.prefix}.unfinished`);
    this.isFinished = true;
  }

  /** Let the process start another runner. */
  release() {
    this.finish();
    Object.assign(process.env, this.savedEnvironment);
  }
}

// Test titles may contain them, and strict JSON parsers refuse them.
function replaceLoneSurrogates(_key, value) {
  return typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\uFFFD") : value;
}

module.exports = {
  Report,
  addOptions,
  announceRunner,
  canReport,
  describeError,
  isProjectScript,
  mainScript,
  markChildrenAsSpawned,
};
