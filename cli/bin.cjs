#!/usr/bin/env node
// A DuckDB query holds a thread of Node's pool for as long as it runs, and every file call needs one too. With the
// default of four, a few rewrites would stall all commits. The size is read when the pool is first used, which
// loading an ES module does: hence this CommonJS entry.
const { availableParallelism } = require("node:os");

const [LANES, SPARE_THREADS] = [4, 12];
process.env.UV_THREADPOOL_SIZE ??= String(LANES * availableParallelism() + SPARE_THREADS);
import("./main.js");
