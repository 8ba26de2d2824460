// Sends Node's own `fetch`, `http` and `https` through the proxy, whose variables they ignore.
const http = require("node:http");
const https = require("node:https");
const net = require("node:net");
const tls = require("node:tls");

const proxyPort = Number(process.env.SKILL_PROXY_PORT);
const reachedDirectly = (process.env.NO_PROXY || "").split(",");

// Calls `done(error, socket)` with a connection to the host, which `secure`, if given, turns into one over TLS.
function tunnel(host, port, secure, done) {
  const name = host.replace(/^\[|\]$/g, "");
  const begin = (socket) => {
    if (!secure) return done(null, socket);
    const servername = secure.servername || (net.isIP(name) ? undefined : name);
    const encrypted = tls.connect({ ...secure, socket, host: name, servername });
    encrypted.once("error", done);
    encrypted.once("secureConnect", () => done(null, encrypted.off("error", done)));
  };
  if (reachedDirectly.includes(name)) {
    const socket = net.connect(Number(port), name, () => begin(socket.off("error", done)));
    return socket.once("error", done);
  }

  const target = net.isIPv6(name) ? `[${name}]:${port}` : `${name}:${port}`;
  const createConnection = () => net.connect(proxyPort, "127.0.0.1");
  const request = http.request({ method: "CONNECT", path: target, headers: { host: target }, createConnection });
  request.once("error", done);
  request.once("connect", (response, socket, head) => {
    if (response.statusCode !== 200) {
      socket.destroy();
      return done(Object.assign(new Error(response.statusMessage), { code: "ECONNREFUSED" }));
    }
    if (head.length) socket.unshift(head);
    begin(socket);
  });
  request.end();
}

function redirectAgents(Agent, isSecure) {
  const direct = Agent.prototype.createConnection;
  Agent.prototype.createConnection = function (options, done) {
    const isForTheProxy = Number(options.port) === proxyPort;
    if (isForTheProxy || options.socketPath || options.socket || !done) return direct.apply(this, arguments);
    tunnel(options.host || "localhost", options.port, isSecure && options, done);
  };
}

function redirectFetch() {
  const direct = globalThis.fetch;
  let dispatcher;
  globalThis.fetch = function fetch(resource, options) {
    if (!dispatcher) {
      // Node exports no class for a dispatcher, but sets a global one when any of fetch's classes is first used.
      new Headers();
      // From Node 26 on, that of version 1 only wraps the real one.
      const ofVersion = (version) => globalThis[Symbol.for(`undici.globalDispatcher.${version}`)];
      const Agent = (ofVersion(2) ?? ofVersion(1)).constructor;
      const connect = ({ hostname, port, protocol, servername }, done) => {
        const isSecure = protocol === "https:";
        tunnel(hostname, port || (isSecure ? 443 : 80), isSecure && { servername }, done);
      };
      dispatcher = new Agent({ connect });
    }
    return direct(resource, { dispatcher, ...options });
  };
}

redirectAgents(http.Agent, false);
redirectAgents(https.Agent, true);
if (globalThis.fetch) redirectFetch();
