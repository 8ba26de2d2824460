// Lets `import` find the installed packages. NODE_PATH does that only for `require`.
import module from "node:module";
import { pathToFileURL } from "node:url";

const fromPackages = (context) => ({
  ...context,
  parentURL: pathToFileURL(`${process.env.SKILL_NODE_PACKAGES}/`).href,
});
const isMissingPackage = (error, specifier) => error.code === "ERR_MODULE_NOT_FOUND" && /^[\w@]/.test(specifier);

function resolveNow(specifier, context, next) {
  try {
    return next(specifier, context);
  } catch (error) {
    if (!isMissingPackage(error, specifier)) throw error;
    return next(specifier, fromPackages(context));
  }
}

export async function resolve(specifier, context, next) {
  try {
    return await next(specifier, context);
  } catch (error) {
    if (!isMissingPackage(error, specifier)) throw error;
    return next(specifier, fromPackages(context));
  }
}

if (module.registerHooks) {
  module.registerHooks({ resolve: resolveNow });
} else if (!import.meta.url.endsWith("?hook")) {
  // Before version 22.15, Node loads this file a second time to take the hook from it.
  module.register(`${import.meta.url}?hook`);
}
