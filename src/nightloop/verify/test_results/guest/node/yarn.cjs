// Yarn puts a `node` of its own first on a script's PATH. This puts ours in front of it again.
'use strict';

const { ChildProcess } = require('child_process');
const { SHIMS, withoutShims } = require('./environment.cjs');

function withShimsFirst(variable) {
  if (!variable.startsWith('PATH=')) {
    return variable;
  }
  return `PATH=${SHIMS}:${withoutShims(variable.slice('PATH='.length))}`;
}

module.exports = function attach() {
  const spawn = ChildProcess.prototype.spawn;
  ChildProcess.prototype.spawn = function (options) {
    if (options.envPairs) {
      options.envPairs = options.envPairs.map(withShimsFirst);
    }
    return spawn.call(this, options);
  };
};

//# sourceURL=nightloop:yarn.cjs
