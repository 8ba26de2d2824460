// Gives Playwright and Puppeteer the run's browser. Playwright's Python package starts it through Node too.
const childProcess = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");

const browser = process.env.SKILL_BROWSER;
const BROWSER_NAME =
  /^(chrome|chromium(-browser)?|google-chrome(-stable)?|msedge|chrome-headless-shell|headless_shell|Google Chrome( for Testing)?|Microsoft Edge)(\.exe)?$/i;
const WHERE_PLAYWRIGHT_LOOKS = /[\\/]chromium(_headless_shell)?-\d+[\\/]|^\/opt\/google\/chrome\//;
const isBrowser = (file) => typeof file === "string" && path.isAbsolute(file) && BROWSER_NAME.test(path.basename(file));

// Playwright has no setting for this, and looks whether its own download is there before it starts that.
for (const name of ["accessSync", "existsSync"]) {
  const original = fs[name];
  fs[name] = (file, ...rest) => original(isBrowser(file) && WHERE_PLAYWRIGHT_LOOKS.test(file) ? browser : file, ...rest);
}
const { spawn } = childProcess;
childProcess.spawn = (file, ...rest) => spawn(isBrowser(file) ? browser : file, ...rest);

const [, script = "", subcommand = "", ...words] = process.argv;
const isPlaywright = /playwright[^\\/]*([\\/]driver[\\/]package|[\\/]test)?([\\/]cli\.js)?$/.test(script);
const wantsAnother = words.some((word) => /^(firefox|webkit|ffmpeg)$/.test(word));
if (isPlaywright && /^install(-deps)?$/.test(subcommand) && !wantsAnother) {
  fs.writeSync(1, "Chromium is ready: the server provides it.\n");
  process.exit(0);
}
