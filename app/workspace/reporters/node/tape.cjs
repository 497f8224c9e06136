// Listens to each test that tape queues. Its TAP output names neither files nor skipped subtests.

const { Report, announceRunner, describeError, mainScript } = require("./report.cjs");

/** Return the file whose top-level code declares the test, even through a helper. */
function findDeclaringFile() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Error.prepareStackTrace = (_error, frames) => frames;
  Error.stackTraceLimit = 30;
  const frames = new Error().stack;
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const files = frames.map((frame) => frame.getFileName() ?? "").filter((file) => file !== __filename);
  const loaderIndex = files.findIndex((file) => /^(node:)?internal\//.test(file));
  const callers = loaderIndex < 0 ? files : files.slice(0, loaderIndex);
  return callers.filter((file) => /^(?!.*\/node_modules\/)(file:|\/)/.test(file)).pop() ?? mainScript;
}

class Harness {
  constructor(report) {
    this.report = report;
    this.runningTests = []; // The innermost is last.
    // Tape does not catch exceptions, so one ends the run.
    process.on("uncaughtExceptionMonitor", (error) => {
      if (process.listenerCount("uncaughtException")) return;
      this.runningTests[this.runningTests.length - 1]?.fail(describeError(error));
    });
  }

  watchTest(test, file, parentTitles) {
    const titles = [...parentTitles, test.name];
    let hasFailed = false;
    const state = {
      fail: (detail) => {
        if (!hasFailed) this.report.addTest(file, titles, "failed", detail);
        hasFailed = true;
      },
    };
    test.on("test", (subtest) => this.watchTest(subtest, file, titles));
    test.once("prerun", () => {
      let skipCount = 0;
      let assertionCount = 0;
      this.runningTests.push(state);
      test.on("result", (result) => {
        if (typeof result === "string") return; // A comment.
        assertionCount += 1;
        if (result.skip || result.todo) skipCount += 1;
        else if (!result.ok) state.fail(describeError(result.error ?? result.name));
      });
      test.once("end", () => {
        this.runningTests = this.runningTests.filter((other) => other !== state);
        const isSkipped = test._skip || (skipCount > 0 && skipCount === assertionCount);
        if (!hasFailed) this.report.addTest(file, titles, isSkipped ? "skipped" : "passed");
      });
    });
  }
}

exports.modulePattern = /\/node_modules\/(fresh-)?tape\/lib\/results\.js$/;

exports.instrument = ({ exports: Results }) => {
  announceRunner();
  const { close, push } = Results.prototype;
  const harnesses = new WeakMap();
  Results.prototype.push = function (test) {
    if (!harnesses.has(this)) {
      const report = Report.start("tape");
      harnesses.set(this, report && new Harness(report));
    }
    harnesses.get(this)?.watchTest(test, findDeclaringFile(), []);
    return push.call(this, test);
  };
  Results.prototype.close = function () {
    const harness = harnesses.get(this);
    if (harness?.runningTests.length === 0) harness.report.finish();
    return close.call(this);
  };
};
