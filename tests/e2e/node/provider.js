// Runs a real OpenID Connect provider for the tests. It accepts any password.
// Usage: node provider.js PORT CLIENT_JSON

import process from "node:process";
import Provider from "oidc-provider";

const [port, client] = process.argv.slice(2);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "skerry", grant_types: ["authorization_code", "refresh_token"], ...JSON.parse(client) }],
  pkce: { required: () => true },
  claims: { email: ["email"], groups: ["groups"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, groups: ["on-call"] }),
  }),
  rotateRefreshToken: true,
  // Skerry's clients renew a token 30 s before it expires.
  ttl: { IdToken: 36 },
});

// Its own pages would load a font from another site.
provider.use(async (context, next) => {
  context.set("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'");
  await next();
});

provider.listen(Number(port), "127.0.0.1");
