// Adds a reporter to Jest's scheduler, beside those of the project.
'use strict';

const path = require('path');
const { KEEP_GOING, startRecording } = require('./recorder.cjs');

function recordFile(recorder, test, result) {
  const project = test.context.config.displayName;
  const file = recorder.file(test.path, project && project.name);
  for (const { ancestorTitles, title, status, failureMessages } of result.testResults) {
    const outcome = ['passed', 'failed'].includes(status) ? status : 'skipped';
    file.test([...ancestorTitles, title], outcome, (failureMessages || []).join('\n\n'));
  }
  if (result.testExecError) {
    file.broken(result.failureMessage || result.testExecError.message);
  }
}

// Coverage thresholds are among the reporters' errors.
function hasOtherComplaint(scheduler, { snapshot, wasInterrupted }) {
  const obsoleteSnapshots = snapshot.failure && (snapshot.unchecked || snapshot.filesRemoved);
  return scheduler._dispatcher.hasErrors() || obsoleteSnapshots || wasInterrupted;
}

// An async function would show in the stack of a test that fails.
function recordRun(scheduler, recorder, run) {
  const onTestResult = recorder.guard((test, result) => recordFile(recorder, test, result));
  const onEnd = recorder.guard((results) => {
    if (recorder.excusesFailure && !hasOtherComplaint(scheduler, results)) {
      results.success = true;
    }
  });
  scheduler.addReporter({ onTestResult });
  if (KEEP_GOING) {
    scheduler._bailIfNeeded = async () => {};
  }
  return run().then((results) => {
    onEnd(results);
    return results;
  });
}

// Jest exports no class, so it is taken from a scheduler that is made for the purpose.
async function schedulerPrototype(core) {
  return Object.getPrototypeOf(await core.createTestScheduler({ reporters: [] }, {}, {}));
}

module.exports = async function attach(folder) {
  const core = require(path.dirname(folder));
  const scheduler = await schedulerPrototype(core);
  const search = core.SearchSource.prototype;
  const { scheduleTests } = scheduler;
  const { getTestPaths } = search;
  let recorder = null;

  // The search comes before globalSetup, and happens even if there are no tests to schedule.
  search.getTestPaths = function (globalConfig, ...args) {
    if (!recorder && !globalConfig.listTests) {
      recorder = startRecording('jest');
    }
    return getTestPaths.call(this, globalConfig, ...args);
  };

  scheduler.scheduleTests = function (...args) {
    const run = () => scheduleTests.apply(this, args);
    return recorder ? recordRun(this, recorder, run) : run();
  };
};

//# sourceURL=nightloop:jest.cjs
