// Is the hook of node_packages.cjs for Node before 22.15, where a hook runs in a thread and has to wait for the next.
import { contextsFor } from "./node_packages.cjs";

export async function resolve(specifier, context, next) {
  let first;
  for (const each of contextsFor(specifier, context)) {
    try {
      return await next(specifier, each);
    } catch (error) {
      if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
      first ??= error;
    }
  }
  throw first;
}
