// Every Node process of a run loads this first.
const fs = require("node:fs");
const path = require("node:path");

if (process.env.SKILL_USES_PROXY) require("./node_proxy.cjs");
if (process.env.SKILL_BROWSER) require("./node_browser.cjs");
if (process.platform === "linux") require("./node_rename.cjs");
require("./node_packages.cjs");

// node-gyp would download the headers that lie beside Node already.
const prefix = path.dirname(path.dirname(process.execPath));
if (fs.existsSync(path.join(prefix, "include/node/node.h"))) {
  process.env.npm_package_config_node_gyp_nodedir ??= prefix;
}
