// Lets `import` find the installed packages. NODE_PATH does that only for `require`.
import module from "node:module";
import { pathToFileURL } from "node:url";

const fromPackages = (context) => ({
  ...context,
  parentURL: pathToFileURL(`${process.env.SKILL_NODE_PACKAGES}/`).href,
});
const isMissingPackage = (error, specifier) => error.code === "ERR_MODULE_NOT_FOUND" && /^[\w@]/.test(specifier);

export async function resolve(specifier, context, next) {
  try {
    return await next(specifier, context);
  } catch (error) {
    if (!isMissingPackage(error, specifier)) throw error;
    return next(specifier, fromPackages(context));
  }
}

// Node loads this file a second time to take the hook from it.
if (!import.meta.url.endsWith("?hook")) module.register(`${import.meta.url}?hook`);
