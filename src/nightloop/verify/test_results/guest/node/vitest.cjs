// Adds a reporter to Vitest once it has made those of the project, which a flag would replace.
'use strict';

const fs = require('fs');
const path = require('path');
const { pathToFileURL } = require('url');
const { isMainThread } = require('worker_threads');
const { KEEP_GOING, startRecording } = require('./recorder.cjs');

const OUTCOMES = { pass: 'passed', fail: 'failed' };

function describeError(error) {
  const heading = `${error.name || 'Error'}: ${error.message}`;
  const frames = String(error.stack || '').split('\n').filter((line) => /^\s+at /.test(line));
  const cause = error.cause && `Caused by: ${describeError(error.cause)}`;
  return [heading, error.diff, ...frames, cause].filter(Boolean).join('\n');
}

function failureOf(task) {
  // A test that passed on a retry keeps its earlier errors.
  if (task.result?.state !== 'fail') {
    return '';
  }
  return (task.result.errors || []).map(describeError).join('\n\n');
}

function recordSuite(file, suite, titles) {
  for (const task of suite.tasks) {
    if (task.type === 'suite') {
      recordSuite(file, task, [...titles, task.name]);
    } else {
      file.test([...titles, task.name], OUTCOMES[task.result?.state] || 'skipped', failureOf(task));
    }
  }
  const failure = failureOf(suite);
  if (failure) {
    file.broken(failure);
  }
}

function makeReporter(vitest, recorder) {
  const recorded = new Set();

  function recordFile(task) {
    if (!recorded.has(task)) {
      recorded.add(task);
      recordSuite(recorder.file(task.filepath, task.projectName), task, []);
    }
  }

  // Each file is recorded as it ends, in case a later one hangs.
  const onTaskUpdate = recorder.guard((updates) => {
    for (const [id] of updates) {
      const task = vitest.state.idMap.get(id);
      if (task?.filepath && OUTCOMES[task.result?.state]) {
        recordFile(task);
      }
    }
  });

  // Coverage thresholds are checked after this, and set the exit code again.
  const onEnd = recorder.guard((files, unhandledErrors) => {
    vitest.state.getFiles().forEach(recordFile);
    const errorsCount = !vitest.config.dangerouslyIgnoreUnhandledErrors;
    const hasOtherComplaint = errorsCount && unhandledErrors.length > 0;
    if (recorder.excusesFailure && !hasOtherComplaint && process.exitCode === 1) {
      process.exitCode = 0;
    }
  });

  // Version 3 renamed onFinished.
  return { onTaskUpdate, onFinished: onEnd, onTestRunEnd: onEnd };
}

function recordRun(vitest, recorder) {
  vitest.reporters.push(makeReporter(vitest, recorder));
  if (KEEP_GOING) {
    for (const { config } of [vitest, ...vitest.projects]) {
      config.bail = 0;
    }
  }
}

// The module that the command itself will import, so the hook is in place before Vitest starts.
async function importApi(program) {
  const packageFolder = path.dirname(fs.realpathSync(program)).replace(/\/dist$/, '');
  // Version 1 keeps it in dist/vendor.
  const folder = ['dist/vendor', 'dist/chunks']
    .map((name) => path.join(packageFolder, name))
    .find((candidate) => fs.existsSync(candidate));
  const name = fs.readdirSync(folder).find((file) => /^cli-api\..*js$/.test(file));
  return Object.values(await import(pathToFileURL(path.join(folder, name))));
}

// Before version 4 the class is not exported. Its constructor begins with `this.mode = mode`, so
// a setter catches a new instance there, and stops it before it does anything.
async function vitestPrototype(api) {
  const exported = api.find((value) => value?.name === 'Vitest');
  if (exported) {
    return exported.prototype;
  }
  const createVitest = api.find((value) => value?.name === 'createVitest');
  const trap = {
    configurable: true,
    set() {
      throw this;
    },
  };
  Object.defineProperty(Object.prototype, 'mode', trap);
  try {
    return createVitest('test', null).catch(Object.getPrototypeOf);
  } finally {
    delete Object.prototype.mode;
  }
}

module.exports = async function attach(program) {
  if (!isMainThread) {
    return;
  }
  const prototype = await vitestPrototype(await importApi(program));
  const { start } = prototype;
  if (!start) {
    return;
  }
  prototype.start = function (...args) {
    const recorder = this.mode !== 'benchmark' && startRecording('vitest');
    if (recorder) {
      recorder.guard(recordRun)(this, recorder);
    }
    return start.apply(this, args);
  };
};

//# sourceURL=nightloop:vitest.cjs
