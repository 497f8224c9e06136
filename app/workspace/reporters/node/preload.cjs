// NODE_OPTIONS loads this file into every Node process of a test command. Each adapter does nothing
// until its runner starts in the process, so no wrapper, script or reporter can hide a runner.
// These files run on the project's Node, which may be as old as 14.

const Module = require("module");
const { isMainThread } = require("worker_threads");
const { canReport, isProjectScript, mainScript, markChildrenAsSpawned } = require("./report.cjs");

// An adapter exports `install()`, or a pattern and `instrument(module)` for a CommonJS module.
const ADAPTERS = [
  require("./ava.cjs"),
  require("./jasmine.cjs"),
  require("./jest.cjs"),
  require("./mocha.cjs"),
  require("./node-test.cjs"),
  require("./tap.cjs"),
  require("./tape.cjs"),
  require("./vitest.cjs"),
];

function watchModules() {
  const { load } = Module.prototype;
  Module.prototype.load = function (filename) {
    const result = load.apply(this, arguments);
    const adapter = ADAPTERS.find(({ modulePattern }) => modulePattern?.test(filename));
    if (adapter && canReport()) adapter.instrument(this);
    return result;
  };
}

if (isMainThread && canReport()) {
  if (isProjectScript(mainScript)) markChildrenAsSpawned();
  for (const adapter of ADAPTERS) adapter.install?.();
  watchModules();
}
