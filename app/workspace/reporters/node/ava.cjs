// Listens to the events that AVA's main process collects from its workers.

const { pathToFileURL } = require("url");
const { Report, addOptions, describeError, mainScript } = require("./report.cjs");

const PROGRAM = /^(.*\/node_modules\/ava)\/(entrypoints\/)?cli\.m?js$/;
const FILE_ERRORS = [
  "internal-error",
  "process-exit",
  "uncaught-exception",
  "unhandled-rejection",
  "worker-failed",
];

function createListener(report) {
  const failedFiles = new Set();
  return ({ type, testFile, title, err, skip, todo, knownFailing, pendingTests }) => {
    const detail = err ? describeError(err) : type;
    if (type === "test-passed") {
      report.addTest(testFile, [title], knownFailing ? "skipped" : "passed");
    } else if (type === "test-failed" || type === "hook-failed") {
      report.addTest(testFile, [title], "failed", detail);
    } else if (type === "selected-test" && (skip || todo)) {
      report.addTest(testFile, [title], "skipped");
    } else if (type === "timeout") {
      for (const [file, titles] of pendingTests ?? []) {
        for (const pendingTitle of titles) report.addTest(file, [pendingTitle], "failed", type);
      }
    } else if (FILE_ERRORS.includes(type) && testFile && !failedFiles.has(testFile)) {
      failedFiles.add(testFile);
      report.addTest(testFile, [], "error", detail);
    }
  };
}

exports.install = async () => {
  const packageDirectory = PROGRAM.exec(mainScript)?.[1];
  if (!packageDirectory) return;
  const report = Report.start("AVA");
  const listener = createListener(report);
  addOptions("--no-fail-fast");
  process.on("exit", () => report.finish());
  const { default: RunStatus } = await import(pathToFileURL(`${packageDirectory}/lib/run-status.js`));
  const { emitStateChange } = RunStatus.prototype;
  RunStatus.prototype.emitStateChange = function (event) {
    const result = emitStateChange.call(this, event); // This adds `pendingTests` to `event`.
    listener(event);
    return result;
  };
};
