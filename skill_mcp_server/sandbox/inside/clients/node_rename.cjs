// Under bubblewrap, $TMPDIR and the workspace are separate mounts of one device. Tools such as Parcel compare the
// devices, conclude that a file can be renamed from one to the other, and fail. So such a file is copied.
const fs = require("node:fs");
const { promisify } = require("node:util");

const { rename, renameSync } = fs;

function moveFileOrThrow(error, from, to) {
  if (error.code !== "EXDEV" || !fs.lstatSync(from).isFile()) throw error;
  const target = to instanceof URL ? require("node:url").fileURLToPath(to) : to;
  const beside = `${target}.${Math.random().toString(36).slice(2)}`;
  try {
    fs.copyFileSync(from, beside);
    renameSync(beside, target);
  } finally {
    fs.rmSync(beside, { force: true });
  }
  fs.unlinkSync(from);
}

fs.renameSync = (from, to) => {
  try {
    renameSync(from, to);
  } catch (error) {
    moveFileOrThrow(error, from, to);
  }
};

fs.rename = (from, to, done) =>
  rename(from, to, (error) => {
    try {
      if (error) moveFileOrThrow(error, from, to);
    } catch (failure) {
      return done(failure);
    }
    done(null);
  });

fs.promises.rename = promisify(fs.rename);
require("node:module").syncBuiltinESMExports();
