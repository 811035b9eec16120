import { defineConfig } from "vitest/config";

const shared = { testTimeout: 120_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          ...shared,
          name: "core",
          include: ["{cli,clients,lib,services}/**/*.test.ts", "test/integration/**/*.test.ts"],
        },
      },
      { test: { ...shared, name: "conformance", include: ["test/conformance/**/*.test.ts"] } },
      {
        test: {
          name: "tools",
          include: ["test/tools/**/*.test.ts"],
          testTimeout: 600_000,
          hookTimeout: 600_000,
        },
      },
    ],
  },
});
