import { expect, test } from "vitest";
import { Policy } from "./auth-file.ts";

const token = "a-very-secret-token";
const file = (...tokens: object[]) => JSON.stringify({ tokens });

test.each([
  [`{"tokens": [{"token": ${token}}]}`, "not JSON"],
  [JSON.stringify({ [token]: "etl" }), "the top level: has a field that the format lacks"],
  [JSON.stringify({ formatVersion: 2 }), "formatVersion"],
  [file({ principal: "etl", token: "secret" }), "tokens.0.token"],
  [file({ principal: "etl", token: `${token}\n` }), "printable ASCII"],
  [file({ principal: "etl", tokenSha256: token }), "64 hexadecimal"],
  [file({ principal: "etl" }), "either token or tokenSha256"],
  [file({ principal: "etl", token, reed: ["*"] }), "tokens.0: has a field"],
  [file({ principal: "etl", token, read: ["shop"] }), "tokens.0.read.0: must be like"],
  [file({ principal: "etl", token }, { principal: "bi", token }), "tokens.1 repeats"],
  [JSON.stringify({ oidc: [{ read: ["*"] }] }), "either subject or group"],
])("%s is refused without repeating a secret", (text, fault) => {
  expect(() => new Policy(text)).toThrow(fault);
  expect(() => new Policy(text)).not.toThrow("secret");
});
