// Makes a TypeScript file an ES module, which may await at its top level. tsx would go by a package.json alone.
import { register } from "node:module";

export async function resolve(specifier, context, next) {
  const resolved = await next(specifier, context);
  const isOwnTypeScript = /\.ts(\?|$)/.test(resolved.url) && !resolved.url.includes("/node_modules/");
  return isOwnTypeScript ? { ...resolved, format: "module" } : resolved;
}

if (!import.meta.url.endsWith("?hook")) register(`${import.meta.url}?hook`);
