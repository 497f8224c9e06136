// Converts V8's block coverage of one script into lines of the original files.
"use strict";

// Tests often mock these functions.
const { readFileSync, realpathSync } = require("node:fs");
const { SourceMap } = require("node:module");
const { dirname, resolve } = require("node:path");
const { fileURLToPath } = require("node:url");

const TOKEN = /[\p{L}\p{N}_$]+|[^\s)\]{};,]/gu;
const STRUCTURAL_KEYWORD = /^(else|finally)$/;

// Return the real path of `url`, or "" if it is no file.
function resolveFile(url, directory = "/") {
  try {
    const name = url.startsWith("file:") ? fileURLToPath(url) : url.replace(/\?.*/, "");
    return realpathSync(resolve(directory, name));
  } catch {
    return "";
  }
}

// Return the source map of `scriptFile` and the real path of each of its sources, if it has one.
function loadSourceMap(url, scriptFile) {
  try {
    let mapFile = scriptFile;
    let content;
    if (!url) {
      // Vitest 5 keeps it beside the code.
      const { evaluatedModules } = globalThis.__vitest_worker__;
      content = evaluatedModules.getModuleById(scriptFile).meta.sourceMap;
    } else if (url.startsWith("data:")) {
      content = Buffer.from(url.slice(url.indexOf(",") + 1), "base64");
    } else {
      mapFile = resolveFile(url, dirname(scriptFile));
      content = readFileSync(mapFile);
    }
    const payload = JSON.parse(content);
    const root = payload.sourceRoot ? `${payload.sourceRoot.replace(/\/$/, "")}/` : "";
    const files = new Map();
    for (const source of payload.sources) {
      const directory = dirname(mapFile);
      files.set(source, resolveFile(root + source, directory) || resolveFile(source, directory));
    }
    return { payload, files };
  } catch {
    return undefined;
  }
}

// Return a function from a position in a script to the original file, line and column.
// `startColumn` is negative if a module wrapper precedes the code on its first line.
function createLocator({ payload, files }, startColumn) {
  const sourceMap = new SourceMap(payload);
  return (line, column) => {
    const generatedColumn = line ? column : column + startColumn;
    const entry = generatedColumn < 0 ? {} : sourceMap.findEntry(line, generatedColumn);
    if (entry.generatedLine !== line) {
      return [];
    }
    return [files.get(entry.originalSource), entry.originalLine + 1, entry.originalColumn];
  };
}

// Type stripping and module wrappers keep a file's line numbers.
function hasSameLines(source, file) {
  const lines = source.split("\n");
  const originalLines = readFileSync(file, "utf8").trimEnd().split("\n");
  return originalLines
    .slice(1, -1)
    .every((line, index) => line.length === lines[index + 1]?.length);
}

// Return 1 for each character that ran, and 0 for the others.
function markExecutedCharacters(functions, length) {
  const marks = new Uint8Array(length);
  const ranges = functions.flatMap((entry) => entry.ranges);
  ranges.sort((a, b) => a.startOffset - b.startOffset || b.endOffset - a.endOffset);
  for (const range of ranges) {
    marks.fill(range.count ? 1 : 0, range.startOffset, range.endOffset);
  }
  return marks;
}

// Return whether each line with code ran, by file and line number. A line that holds whole
// functions ran if all were called. Any other line ran if its leftmost token did.
function findExecutedLines(functions, source, locate) {
  const marks = markExecutedCharacters(functions, source.length);
  const functionRanges = functions.map(({ ranges }) => ranges[0]);
  const functionsByStart = new Map(functionRanges.map((range) => [range.startOffset, range]));
  const statesByFile = new Map();
  let offset = 0;
  for (const [lineIndex, text] of source.split("\n").entries()) {
    for (const { index, 0: token } of text.startsWith("//#") ? [] : text.matchAll(TOKEN)) {
      const [file, line, column = index] = locate(lineIndex, index);
      if (!file || STRUCTURAL_KEYWORD.test(token)) {
        continue;
      }
      const states = statesByFile.get(file) ?? statesByFile.set(file, new Map()).get(file);
      const state = states.get(line) ?? states.set(line, { column: Infinity }).get(line);
      if (column <= state.column) {
        state.hasRun = marks[offset + index] > 0 || (column === state.column && state.hasRun);
        state.column = column;
      }
      const range = functionsByStart.get(offset + index);
      const endColumn = range ? range.endOffset - offset - 1 : Infinity;
      if (endColumn < text.length && locate(lineIndex, endColumn)[1] === line) {
        state.areFunctionsCalled = (state.areFunctionsCalled ?? true) && range.count > 0;
      }
    }
    offset += text.length + 1;
  }
  const getResults = (states) =>
    new Map([...states].map(([line, state]) => [line, state.areFunctionsCalled ?? state.hasRun]));
  return new Map([...statesByFile].map(([file, states]) => [file, getResults(states)]));
}

module.exports = { createLocator, findExecutedLines, hasSameLines, loadSourceMap, resolveFile };
