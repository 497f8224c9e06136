// Reads the event stream of `node:test`. A reporter option would reach neither `run()`, which tools
// such as borp call, nor a project that pairs its own reporters with destinations.

const { Readable } = require("stream");
const { Report, describeError, mainScript } = require("./report.cjs");

function getStatus(data, error) {
  if (data.skip || data.todo) return "skipped";
  return error ? "failed" : "passed";
}

function createListener(report) {
  const titles = [];
  const errorOutputs = new Map();

  function addResult(data) {
    const error = data.details?.error;
    if (error?.failureType === "subtestsFailed") return;
    if (!error && data.details?.type === "suite" && !data.skip) return;

    const file = data.file ?? mainScript;
    // A file shows up as a test of its own when it did not load, or has no tests in it.
    if (data.nesting === 0 && file.endsWith(data.name) && /\.[cm]?[jt]sx?$/.test(data.name)) {
      if (error) report.addTest(file, [], "error", errorOutputs.get(data.name) ?? error.message);
      return;
    }
    const skipReason = [data.skip, data.todo].find((value) => typeof value === "string");
    const detail = skipReason ?? (error ? describeError(error.cause ?? error) : "");
    const testTitles = [...titles.slice(0, data.nesting), data.name];
    report.addTest(file, testTitles, getStatus(data, error), detail);
  }

  return ({ type, data }) => {
    if (type === "test:start") {
      titles.splice(data.nesting, Infinity, data.name);
    } else if (type === "test:stderr") {
      errorOutputs.set(data.file, (errorOutputs.get(data.file) ?? "") + data.message);
    } else if (type === "test:pass" || type === "test:fail") {
      addResult(data);
    } else if (type === "test:plan" && data.nesting === 0) {
      report.release();
    }
  };
}

exports.install = () => {
  if (process.env.NODE_TEST_CONTEXT) return; // The parent process receives this one's events.
  const listeners = new WeakMap();
  const { push } = Readable.prototype;
  Readable.prototype.push = function (event, encoding) {
    if (event && this.constructor?.name === "TestsStream") {
      if (!listeners.has(this)) {
        const report = Report.start("node:test");
        listeners.set(this, report && createListener(report));
      }
      listeners.get(this)?.(event);
    }
    return push.call(this, event, encoding);
  };
};
