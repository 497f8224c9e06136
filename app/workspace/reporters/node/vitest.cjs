// Adds a reporter to Vitest's command line.

const { Report, addOptions, describeError, mainScript } = require("./report.cjs");

const PROGRAM = /\/node_modules\/vitest\/(vitest\.mjs|dist\/cli\.m?js)$/;
const COMMANDS_WITHOUT_TESTS = ["bench", "init", "list", "--version", "--help"];
const STATUSES = { pass: "passed", fail: "failed" };

function addTask(report, file, task, titles) {
  const errors = task.result?.errors ?? [];
  const detail = errors.map(describeError).join("\n") || task.result?.note;
  if (!task.tasks) {
    report.addTest(file.filepath, titles, STATUSES[task.result?.state] ?? "skipped", detail ?? "");
    return;
  }
  if (errors.length) report.addTest(file.filepath, task === file ? [] : titles, "failed", detail);
  for (const child of task.tasks) addTask(report, file, child, [...titles, child.name]);
}

function createReporter(report) {
  const addFiles = (files) => {
    if (report.isFinished) return; // Vitest 3 calls both methods.
    for (const file of files) {
      addTask(report, file, file, [file.projectName, file.meta?.typecheck && "typecheck"]);
    }
    report.finish();
  };
  return {
    onFinished: (files = []) => addFiles(files),
    onTestRunEnd: (modules) => addFiles(modules.map(({ task }) => task)),
  };
}

exports.install = () => {
  if (!PROGRAM.test(mainScript) || COMMANDS_WITHOUT_TESTS.includes(process.argv[2])) return;
  globalThis[Symbol.for("janitor.vitest")] = createReporter(Report.start("Vitest"));
  process.argv = process.argv.filter(
    (option, index, options) => !/^--bail(=|$)/.test(option) && options[index - 1] !== "--bail",
  );
  if (!process.argv.some((option) => option.startsWith("--reporter"))) {
    addOptions("--reporter=default");
  }
  addOptions(`--reporter=${__dirname}/vitest-reporter.mjs`, "--bail=0");
};
