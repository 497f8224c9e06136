// Reads the results that `runCLI` returns to Jest's command line and to the tools that embed it.

const { Report } = require("./report.cjs");

function addFile(report, file) {
  const project = file.displayName?.name ?? file.displayName;
  for (const test of file.testResults) {
    const status = ["passed", "failed"].includes(test.status) ? test.status : "skipped";
    const titles = [project, ...test.ancestorTitles, test.title];
    report.addTest(file.testFilePath, titles, status, test.failureMessages.join("\n"));
  }
  if (file.testExecError) {
    report.addTest(file.testFilePath, [], "error", file.testExecError.message);
  }
}

exports.modulePattern = /\/node_modules\/@jest\/core\/build\/(index|jest)\.js$/;

exports.instrument = (core) => {
  const original = core.exports;
  async function runCLI(options, ...parameters) {
    const report = Report.start("Jest");
    if (!report) return original.runCLI(options, ...parameters);
    const outcome = await original.runCLI({ ...options, bail: 0 }, ...parameters);
    for (const file of outcome.results.testResults) addFile(report, file);
    report.release();
    return outcome;
  }
  // The exports are getters that cannot be redefined.
  core.exports = { ...original, __esModule: true, runCLI };
};
