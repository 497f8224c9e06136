// Preloaded into each Node.js process and worker thread. Records which lines of the changed files
// ran, from V8's block coverage. It writes the same events as sitecustomize.py.
"use strict";

// Tests often mock these functions.
const { appendFileSync, readFileSync, readdirSync } = require("node:fs");
const { isInternalThread, isMainThread, parentPort, threadId } = require("node:worker_threads");
const lines = require("./script_lines.cjs");

const DIRECTORY = "/run/janitor/reports/coverage";
const TREE = "/repo/";
// Programs that never run the project's code in their own process.
const TOOL = /\/(npm|npx|yarn|pnpm|corepack|tsc|eslint|prettier)(-cli|-[\d.]+)?(\.c?js)?$/;
const THREAD_NAME = `${process.pid}-${threadId}`;

function record(kind, path, value) {
  appendFileSync(`${DIRECTORY}/node.events`, `${kind}\t${value}\t${path}\n`);
}

// Functions that V8 generates, such as `<static_initializer>`, never have block counts.
function lacksBlockCounts({ functionName, isBlockCoverage, ranges }) {
  return !isBlockCoverage && ranges[0].count > 0 && /^[a-z]/.test(functionName);
}

class LineRecorder {
  constructor(inspector, paths) {
    this.files = new Set(paths.map((path) => TREE + path));
    this.nativeDirectory = process.env.NODE_V8_COVERAGE;
    this.session = new inspector.Session();
    this.session.connect();
    this.send = inspector.Session.prototype.post.bind(this.session);
    this.post("Profiler.enable");
    this.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
    this.observeOtherSessions(inspector);
  }

  // A session on its own thread answers synchronously.
  post(method, parameters) {
    let answer;
    this.send(method, parameters, (_, result) => {
      answer = result;
    });
    return answer;
  }

  // Taking coverage resets V8's counters, so keep what Jest's or Vitest's own coverage takes.
  observeOtherSessions(inspector) {
    const recorder = this;
    const { post } = inspector.Session.prototype;
    inspector.Session.prototype.post = function (method, ...rest) {
      const callback = rest.at(-1);
      if (method === "Profiler.takePreciseCoverage" && typeof callback === "function") {
        rest[rest.length - 1] = (error, answer) => {
          recorder.save(() => answer.result);
          callback(error, answer);
        };
      }
      recorder.hasOtherSession ||= method === "Profiler.startPreciseCoverage";
      return post.call(this, method, ...rest);
    };
  }

  flush() {
    this.save(() => (this.hasOtherSession ? [] : this.takeCoverage()));
  }

  save(getScripts) {
    try {
      this.saveScripts(getScripts());
      record("saved", "", THREAD_NAME);
    } catch (error) {
      // The tests' result must not change.
      record("gap", "", `V8's coverage could not be read (${error.name})`);
    }
  }

  takeCoverage() {
    const directory = this.nativeDirectory;
    if (!directory) {
      return this.post("Profiler.takePreciseCoverage").result;
    }
    // The project's c8 or test runner reads this directory, and needs the same counts.
    require("node:v8").takeCoverage();
    const pattern = new RegExp(`^coverage-${process.pid}-\\d+-${threadId}\\.json$`);
    return readdirSync(directory)
      .filter((name) => pattern.test(name))
      .flatMap((name) => JSON.parse(readFileSync(`${directory}/${name}`)).result);
  }

  saveScripts(scripts) {
    const ownScripts = scripts
      .filter(({ url }) => url.includes(TREE) && !url.includes("/node_modules/"))
      .map((script) => ({ ...script, file: lines.resolveFile(script.url) }))
      .filter(({ file }) => file.startsWith(TREE));
    if (!ownScripts.length) {
      return;
    }
    const detailsById = new Map();
    const listener = ({ params }) => detailsById.set(params.scriptId, params);
    this.session.on("Debugger.scriptParsed", listener);
    this.post("Debugger.enable"); // It reports every script that is already loaded.
    try {
      for (const script of ownScripts) {
        this.saveScript(script, detailsById.get(script.scriptId) ?? {});
      }
    } finally {
      this.post("Debugger.disable");
      this.session.off("Debugger.scriptParsed", listener);
    }
  }

  saveScript({ file, functions, scriptId }, { sourceMapURL, startColumn }) {
    const map = lines.loadSourceMap(sourceMapURL, file);
    const path = file.slice(TREE.length);
    record(map ? "measured" : "script", path, "node");
    const isMapped = map && [...map.files.values()].some((source) => this.files.has(source));
    if (!isMapped && !this.files.has(file)) {
      return;
    }
    const source = this.post("Debugger.getScriptSource", { scriptId })?.scriptSource;
    if (source === undefined || (!isMapped && !lines.hasSameLines(source, file))) {
      record("gap", path, "it was compiled without a source map");
      return;
    }
    if (functions.some(lacksBlockCounts)) {
      record("gap", path, "V8's block coverage was off");
      return;
    }
    const locate = isMapped ? lines.createLocator(map, startColumn) : (line) => [file, line + 1];
    for (const [original, results] of lines.findExecutedLines(functions, source, locate)) {
      if (this.files.has(original)) {
        const numbers = [...results.keys()];
        const executedNumbers = numbers.filter((number) => results.get(number));
        record("executable", original.slice(TREE.length), numbers.join(" "));
        record("line", original.slice(TREE.length), executedNumbers.join(" "));
      }
    }
  }
}

// Return whether `message` is a Jest's or Vitest's worker's result for a test file.
function isTestFileResult(message) {
  if (Array.isArray(message)) {
    return message[0] === 0 && "JEST_WORKER_ID" in process.env;
  }
  const isTinypoolResult = message?.taskId !== undefined && "result" in message;
  return isTinypoolResult || message?.type === "testfileFinished";
}

// A runner may kill its worker as soon as it has the result.
function flushBeforeResults(recorder, channel, methodName) {
  const send = channel?.[methodName];
  if (send) {
    channel[methodName] = function (message, ...rest) {
      if (isTestFileResult(message)) {
        recorder.flush();
      }
      return send.call(this, message, ...rest);
    };
  }
}

function main() {
  const paths = readFileSync(`${DIRECTORY}/paths`, "utf8").split("\n");
  const recorder = new LineRecorder(require("node:inspector"), paths);
  // Compilers leave threads running, so a thread that saves nothing is no gap.
  if (isMainThread) {
    record("started", "", THREAD_NAME);
  }
  flushBeforeResults(recorder, process, "send");
  flushBeforeResults(recorder, parentPort, "postMessage");
  // Some runners run tests or cleanup in their own exit listeners, so flush after all of them.
  const { emit } = process;
  process.emit = function (event, ...rest) {
    try {
      return emit.call(this, event, ...rest);
    } finally {
      if (event === "exit") {
        recorder.flush();
      }
    }
  };
}

if (!TOOL.test(process.argv[1] ?? "") && !isInternalThread) {
  try {
    main();
  } catch {
    // There is no inspector, as in the parent process of `node --test`.
  }
}
