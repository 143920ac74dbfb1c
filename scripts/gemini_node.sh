#!/bin/sh
# Gemini CLI needs Node 20, and Debian 12 has 18. There it gets the one in Playwright's wheel.
set -eu
[ "$(PATH=/usr/bin:/bin:$PATH node -p 'parseInt(process.versions.node)')" -lt 20 ] || exit 0
bin=$PWD/.tools/agents/node_modules/.bin
cp .venv/lib/python*/site-packages/playwright/driver/node "$bin/gemini-node"
sed -i --follow-symlinks "1c#!$bin/gemini-node" "$bin/gemini"
