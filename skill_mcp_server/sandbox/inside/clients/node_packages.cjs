// Lets `import` find the installed packages. NODE_PATH does that only for `require`.
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { isMainThread } = require("node:worker_threads");

const roots = (process.env.NODE_PATH || "")
  .split(path.delimiter)
  .filter((folder) => path.basename(folder) === "node_modules" && fs.existsSync(folder))
  .map((folder) => pathToFileURL(path.dirname(folder) + path.sep).href);

// Returns the context with each place in which to look for a package, the importer's own first.
function contextsFor(specifier, context) {
  const isPackage = /^[\w@]/.test(specifier);
  return [{ ...context }, ...(isPackage ? roots : []).map((parentURL) => ({ ...context, parentURL }))];
}

function resolve(specifier, context, next) {
  let first;
  for (const each of contextsFor(specifier, context)) {
    try {
      return next(specifier, each);
    } catch (error) {
      if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
      first ??= error;
    }
  }
  throw first;
}

exports.contextsFor = contextsFor;
if (roots.length && Module.registerHooks) {
  Module.registerHooks({ resolve });
} else if (roots.length && isMainThread && Module.register) {
  Module.register("./node_packages.mjs", pathToFileURL(__filename));
}
