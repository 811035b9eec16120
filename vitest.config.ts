import { defineConfig } from "vitest/config";

const shared = { testTimeout: 120_000, hookTimeout: 120_000 };
const heavy = { testTimeout: 600_000, hookTimeout: 600_000 };

export default defineConfig({
  test: {
    // The default leaves one core idle, which on two cores is half of them.
    maxWorkers: "100%",
    projects: [
      {
        test: {
          ...shared,
          name: "integration",
          include: ["test/{compatibility,integration}/**/*.test.ts"],
          // Loading the server and starting the Python readers again would take longer than most files do.
          isolate: false,
        },
      },
      { test: { ...shared, name: "unit", include: ["{cli,clients,lib,services}/**/*.test.ts"] } },
      // The full sweep takes as long as it needs.
      { test: { name: "simulation", include: ["test/simulation/**/*.test.ts"], testTimeout: 0 } },
      { test: { ...shared, name: "conformance", include: ["test/conformance/**/*.test.ts"] } },
      { test: { ...heavy, name: "tools", include: ["test/tools/**/*.test.ts"] } },
      { test: { ...heavy, name: "stores", include: ["test/stores/**/*.test.ts"] } },
      { test: { ...heavy, name: "catalogs", include: ["test/catalogs/**/*.test.ts"] } },
      { test: { ...heavy, name: "long", include: ["test/long/**/*.test.ts"] } },
    ],
  },
});
