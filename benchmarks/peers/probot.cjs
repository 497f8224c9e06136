// Probot's own server, with a handler that does nothing.
const { Probot, Server } = require("probot");

const { APP_ID, PRIVATE_KEY, WEBHOOK_SECRET, GITHUB_URL, PORT } = process.env;
const options = { appId: APP_ID, privateKey: PRIVATE_KEY, secret: WEBHOOK_SECRET, baseUrl: GITHUB_URL };
const server = new Server({
  host: "127.0.0.1",
  port: Number(PORT),
  Probot: Probot.defaults(options),
  loggingOptions: { autoLogging: false },
});
server.load((app) => app.on("issue_comment.created", async () => {})).then(() => server.start());
