// Listens to the stream of events that node:test gives its reporters.
'use strict';

const { createHook } = require('async_hooks');
const path = require('path');
const { fileURLToPath } = require('url');
const { inspect } = require('util');
const { startRecording } = require('./recorder.cjs');

// A suite that fails in one of these ways has no fault of its own.
const PASSED_ON = ['subtestsFailed', 'cancelledByParent'];
const STDERR_KEPT = 20000;

function describeError(error) {
  const cause = error.cause ?? error;
  return typeof cause === 'string' ? cause : inspect(cause);
}

function outcomeOf(event, passed) {
  if (event.skip || event.todo) {
    return 'skipped';
  }
  return passed ? 'passed' : 'failed';
}

function sourceOf(event) {
  if (!event.file || /^node:|\/node_modules\//.test(event.file)) {
    return process.argv[1] || '';
  }
  return event.file.startsWith('file:') ? fileURLToPath(event.file) : event.file;
}

class Run {
  constructor(recorder) {
    this.recorder = recorder;
    this.childProcesses = []; // Node's own objects, one for each file of `node --test`
    this.files = new Map();
    this.stderr = new Map();
    this.started = []; // the test being reported, after those around it
    this.phase = 'loading'; // then 'running', then 'finished'
    this.hasOtherComplaint = false;
  }

  // An event names the file that called test(), which may be a helper that several files share.
  // Files report one at a time, so the one whose turn it is says more.
  reportingFile() {
    return this.childProcesses.find((child) => child.isClearToSend())?.name;
  }

  file(event) {
    const name = path.resolve(this.reportingFile() ?? sourceOf(event));
    if (!this.files.has(name)) {
      this.files.set(name, this.recorder.file(name));
    }
    return this.files.get(name);
  }

  onDequeue() {
    this.phase = 'running';
  }

  onStart(event) {
    this.started.length = event.nesting;
    this.started.push(event);
  }

  onStderr({ message }) {
    const name = this.reportingFile();
    this.stderr.set(name, ((this.stderr.get(name) ?? '') + message).slice(-STDERR_KEPT));
  }

  onResult(event, passed) {
    const { error, type } = event.details;
    const outer = this.started.slice(0, event.nesting);
    const file = this.file(outer[0] ?? event);
    const outcome = outcomeOf(event, passed);
    const detail = outcome === 'failed' ? describeError(error) : '';
    // Node reports a file with no tests, a crash and a failed after() as a test named like a file.
    const isFile = event.name === this.reportingFile() || path.resolve(event.name) === event.file;
    if (!isFile && type !== 'suite') {
      file.test([...outer, event].map(({ name }) => name), outcome, detail);
    } else if (outcome === 'failed' && !PASSED_ON.includes(error.failureType)) {
      file.broken((this.stderr.get(this.reportingFile()) ?? '') + detail);
    }
  }

  onDiagnostic(event) {
    if (/^(Error|Warning): .* asynchronous activity/s.test(event.message)) {
      this.file(event).broken(event.message);
    } else if (/^(Error|Warning): .*coverage/.test(event.message)) {
      this.hasOtherComplaint = true;
    } else if (event.message.startsWith('duration_ms ')) {
      this.phase = 'finished';
    }
  }

  // While tests run, the runner reports such errors itself.
  onUncaught(error) {
    if (this.phase === 'loading' && !process.execArgv.includes('--test')) {
      this.file({}).broken(inspect(error));
    }
    if (this.phase !== 'running') {
      this.hasOtherComplaint = true;
    }
  }

  onExit(code) {
    const explained = this.phase === 'finished' && !this.hasOtherComplaint;
    if (code === 1 && explained && this.recorder.excusesFailure) {
      process.exitCode = 0;
    }
  }
}

let run;

module.exports = function attach(stream) {
  // A run that starts inside another is a test's own.
  const nested = run && run.phase !== 'finished';
  const recorder = stream && !nested && startRecording('node:test');
  if (!recorder) {
    return;
  }
  const current = new Run(recorder);
  run = current;

  function init(id, type, trigger, resource) {
    if (type === 'Test' && resource.constructor.name === 'FileTest' && current === run) {
      current.childProcesses.push(resource);
    }
  }

  createHook({ init }).enable();
  stream.on('test:dequeue', recorder.guard(() => current.onDequeue()));
  stream.on('test:start', recorder.guard((event) => current.onStart(event)));
  stream.on('test:pass', recorder.guard((event) => current.onResult(event, true)));
  stream.on('test:fail', recorder.guard((event) => current.onResult(event, false)));
  stream.on('test:stderr', recorder.guard((event) => current.onStderr(event)));
  stream.on('test:diagnostic', recorder.guard((event) => current.onDiagnostic(event)));
  process.on('uncaughtExceptionMonitor', recorder.guard((error) => current.onUncaught(error)));
  process.on('exit', recorder.guard((code) => current.onExit(code)));
};

//# sourceURL=nightloop:node-test.cjs
