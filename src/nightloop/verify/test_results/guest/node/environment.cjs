// The variables through which the hooks reach a process.
'use strict';

const path = require('path');

const SHIMS = path.join(__dirname, '../../bin');

function withoutShims(searchPath) {
  return searchPath.split(':').filter((folder) => folder !== SHIMS).join(':');
}

// Gives tests the environment that they would have had, so that their own runs are not recorded.
function hideHooks() {
  const env = process.env;
  const options = (env.NODE_OPTIONS || '').replace(env.NIGHTLOOP_TESTS_NODE_OPTION, '').trim();
  if (options) {
    env.NODE_OPTIONS = options;
  } else {
    delete env.NODE_OPTIONS;
  }
  if (env.PATH) {
    env.PATH = withoutShims(env.PATH);
  }
  delete env.NIGHTLOOP_TESTS_NODE_OPTION;
  delete env.NIGHTLOOP_TESTS_OUTPUT;
}

module.exports = { SHIMS, hideHooks, withoutShims };

//# sourceURL=nightloop:environment.cjs
