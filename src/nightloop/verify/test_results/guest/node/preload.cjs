// Loaded before every Node program of a check, so it only waits for a test runner to show itself.
// The functions that it wraps call no code of the user's, which keeps it out of stack traces.
// Any version of Node must be able to parse this file.
// Each file here ends with a sourceURL, or Node would count it in the coverage of the project.
'use strict';

const EventEmitter = require('events');
const Module = require('module');

function attach(hook, target) {
  try {
    Promise.resolve(require(hook)(target)).catch(() => {});
  } catch (error) {
    // A check with no results is better than a broken one.
  }
}

// Jest has many launchers (react-scripts, nx), and all of them load @jest/core.
function waitForJest() {
  const original = Module._nodeModulePaths;
  const seen = new Set();
  Module._nodeModulePaths = function (folder) {
    if (/\/@jest\/core\/build$/.test(folder) && !seen.has(folder)) {
      seen.add(folder);
      // The module is only about to load.
      process.nextTick(attach, './jest.cjs', folder);
    }
    return original.apply(this, arguments);
  };
}

// To add a reporter by flag would displace the default one, so this listens where reporters do.
function waitForNodeTest() {
  const original = EventEmitter.init;
  EventEmitter.init = function () {
    original.apply(this, arguments);
    if (this.constructor && this.constructor.name === 'TestsStream') {
      attach('./node-test.cjs', this);
    }
  };
}

function start() {
  const program = process.argv[1] || '';
  waitForJest();
  waitForNodeTest();
  if (/\/vitest(\.mjs|\/dist\/cli\.js)?$/.test(program)) {
    attach('./vitest.cjs', program);
  }
  if (/\/yarn[^/]*$/.test(program)) {
    attach('./yarn.cjs');
  }
  // With --test-isolation=none the stream is there already, and this file loads in the root test.
  if (/test-isolation[= ]none/.test(process.execArgv.join(' '))) {
    attach('./node-test.cjs', require('async_hooks').executionAsyncResource().reporter);
  }
}

delete process.env.NIGHTLOOP_TESTS_NODE_TRIED;
// Under ctest, the test that counts is ctest's.
const underCtest = process.env.CTEST_INTERACTIVE_DEBUG_MODE || process.env.DASHBOARD_TEST_FROM_CTEST;
if (process.env.NIGHTLOOP_TESTS_OUTPUT && !underCtest) {
  start();
}

//# sourceURL=nightloop:preload.cjs
