// Vitest loads a reporter by path, through a module cache of its own. See vitest.cjs.

export default function Reporter() {
  return globalThis[Symbol.for("janitor.vitest")];
}
