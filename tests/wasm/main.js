// Runs each test of the wasm module in argv. A panic ends the process with an error.
const tests = Object.entries(require(require("node:path").resolve(process.argv[2]))).filter(([name]) => name.startsWith("test_"));
// Node also ends, and with success, if a test waits for something that nothing will wake.
process.exitCode = 1;

(async () => {
  for (const [name, test] of tests) {
    await test();
    console.log(`${name} ... ok`);
  }
  process.exitCode = tests.length > 0 ? 0 : 1;
})();
