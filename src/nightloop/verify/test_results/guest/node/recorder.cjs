// Writes the records that recording.py reads.
'use strict';

// Taken now, since tests in this process may mock them.
const { openSync, realpathSync, writeSync } = require('fs');
const { join, relative } = require('path');
const { hideHooks } = require('./environment.cjs');

const OUTPUT = process.env.NIGHTLOOP_TESTS_OUTPUT;
const ROOT = realpathSync(process.env.NIGHTLOOP_TESTS_ROOT);
const KEEP_GOING = Boolean(process.env.NIGHTLOOP_TESTS_KEEP_GOING);

// A title may hold half of a surrogate pair, which the reader would refuse.
function wellFormed(key, value) {
  return typeof value === 'string' ? Buffer.from(value).toString() : value;
}

// One run of a test runner.
class Recorder {
  constructor(runner) {
    this.runner = runner;
    this.descriptor = openSync(join(OUTPUT, `node-${process.pid}-${process.hrtime.bigint()}`), 'a');
    this.failed = new Set();
    this.complete = true;
    hideHooks();
    this.write({});
  }

  write(record) {
    // The last record would count, and two projects with no name may share a file.
    if (this.failed.has(record.id)) {
      return;
    }
    const line = JSON.stringify({ runner: this.runner, ...record }, wellFormed);
    writeSync(this.descriptor, `${line}\n`);
    if (record.outcome === 'failed' || record.outcome === 'broken') {
      this.failed.add(record.id);
    }
  }

  file(path, project) {
    return new TestFile(this, relative(ROOT, path), project);
  }

  // Wraps a listener so that a surprise in what the runner passes cannot stop the runner.
  guard(listener) {
    return (...args) => {
      try {
        listener(...args);
      } catch (error) {
        this.complete = false;
      }
    };
  }

  // Whether the run may exit 0, unless the runner has a complaint that is not about a test.
  get excusesFailure() {
    return KEEP_GOING && this.complete && this.failed.size > 0;
  }
}

class TestFile {
  constructor(recorder, file, project) {
    this.recorder = recorder;
    this.file = file;
    this.prefix = project ? `[${project}] ${file}` : file;
    this.ids = new Set();
  }

  // `titles` are those of the suites around the test, then its own.
  test(titles, outcome, detail) {
    const plainId = [this.prefix, ...titles].join(' > ');
    let id = plainId;
    for (let number = 2; this.ids.has(id); number++) {
      id = `${plainId} #${number}`;
    }
    this.ids.add(id);
    this.recorder.write({ id, outcome, name: titles[titles.length - 1], file: this.file, detail });
  }

  broken(detail) {
    this.recorder.write({ id: this.file, outcome: 'broken', file: this.file, detail });
  }
}

let owner;

// Null if another kind of runner has this process: then it is one of its tests that is asking.
function startRecording(runner) {
  owner = owner || runner;
  if (owner !== runner) {
    return null;
  }
  try {
    return new Recorder(runner);
  } catch (error) {
    return null;
  }
}

module.exports = { KEEP_GOING, startRecording };

//# sourceURL=nightloop:recorder.cjs
