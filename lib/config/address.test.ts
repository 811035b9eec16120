import { expect, test } from "vitest";
import { isLoopback } from "./address.ts";

test("only this machine's own addresses are loopback", () => {
  const own = ["localhost", "127.0.0.1", "127.9.9.9", "::1", "0:0:0:0:0:0:0:1"];
  const others = [
    "0.0.0.0",
    "::",
    "10.0.0.1",
    "128.0.0.1",
    "127.0.0.1.example.com",
    "localhost.example.com",
    "0",
  ];
  expect([...own, ...others].filter(isLoopback)).toEqual(own);
});
