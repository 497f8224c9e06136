// Adds a reporter when Jasmine starts, which is after `--reporter` has cleared the others.

const { Report, describeError } = require("./report.cjs");

function createReporter(report) {
  const addResult = (result, status) => {
    const { description, fullName, failedExpectations, filename, pendingReason } = result;
    const titles = [fullName.slice(0, fullName.length - description.length).trim(), description];
    const detail = failedExpectations.map(describeError).join("\n") || pendingReason;
    report.addTest(filename ?? "", titles, status, detail ?? "");
  };
  return {
    reporterCapabilities: { parallel: true },
    specDone(result) {
      addResult(result, ["passed", "failed"].includes(result.status) ? result.status : "skipped");
    },
    suiteDone(result) {
      if (result.failedExpectations?.length) addResult(result, "failed");
    },
    jasmineDone: () => report.release(),
  };
}

exports.modulePattern = /\/node_modules\/jasmine\/lib\/(jasmine|parallel_runner)\.js$/;

exports.instrument = ({ exports: Runner }) => {
  const { execute } = Runner.prototype;
  Runner.prototype.execute = function (...parameters) {
    const report = Report.start("Jasmine");
    if (report) {
      this.addReporter(createReporter(report));
      // `configureEnv` is missing before Jasmine 5.
      this.configureEnv?.({ stopOnSpecFailure: false });
    }
    return execute.apply(this, parameters);
  };
};
