// Listens to the runner that `Mocha.prototype.run` creates, beside any reporter.

const { Report, announceRunner, describeError } = require("./report.cjs");

function disableBail(suite) {
  suite.bail(false);
  suite.suites.forEach(disableBail);
}

function listen(runner, report) {
  const record = (status) => (test, error) => {
    // Tests from parallel workers, and from Mocha before 4, have only some of these methods.
    const titles = test.titlePath?.() ?? [test.fullTitle()];
    const file = test.file ?? test.parent?.file ?? "";
    report.addTest(file, titles, status, error ? describeError(error) : "");
  };
  runner.on("pass", record("passed"));
  runner.on("fail", record("failed"));
  runner.on("pending", record("skipped"));
  runner.once("end", () => report.release());
}

exports.modulePattern = /\/node_modules\/mocha\/lib\/mocha\.c?js$/;

exports.instrument = ({ exports: Mocha }) => {
  announceRunner();
  const { run } = Mocha.prototype;
  Mocha.prototype.run = function (...parameters) {
    const report = Report.start("Mocha");
    if (!report) return run.apply(this, parameters);
    this.options.bail = false;
    disableBail(this.suite);
    const runner = run.apply(this, parameters);
    listen(runner, report);
    return runner;
  };
};
