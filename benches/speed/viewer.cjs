// Times the viewer from its command, in a browser that is already open: node viewer.cjs PROGRAM RUN

const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { chromium } = require("playwright-core");

async function main([program, run]) {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  const until = async (start, ...texts) => {
    const shown = (texts) => texts.every((text) => document.querySelector("main").textContent.includes(text));
    await page.waitForFunction(shown, texts, { polling: 10, timeout: 300_000 });
    return performance.now() - start;
  };
  const start = performance.now();
  const server = spawn(program, ["view", run], {
    // Without a cache, each round verifies the run.
    env: { ...process.env, AUDIT_HOME: "home", BENCH_PEAK_FILE: "peak", XDG_CACHE_HOME: "/dev/null" },
  });
  try {
    await page.goto(String(await once(server.stdout, "data")));
    const times = [await until(start, "Verification is still going on", "The plan's first cells")];
    if (process.env.SHOTS) await page.screenshot({ path: `${process.env.SHOTS}/verifying.png` });
    times.push(await until(start, "Every property"));
    for (const [link, text] of [
      ["#tab-cells", "100,000 of 100,000 cells"],
      ["#sort-1", "task ↑"],
    ]) {
      const clicked = performance.now();
      await page.click(link);
      times.push(await until(clicked, text));
    }
    console.log(times.join(" "));
  } finally {
    server.kill();
    await browser.close();
  }
}

main(process.argv.slice(2));
