// Prints the seconds from the click on "Verify" to the verdict, in a page that was just opened: node browser.cjs PAGE PACK

const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

async function main([file, pack]) {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  try {
    const page = await browser.newPage();
    await page.goto(pathToFileURL(file).href);
    await page.setInputFiles("#pack", pack);
    const start = performance.now();
    await page.click("#verify");
    await page.waitForFunction(() => "checked" in document.body.dataset, null, { polling: 10, timeout: 300_000 });
    const seconds = (performance.now() - start) / 1000;
    if (!(await page.innerText("main")).includes("Nothing is wrong")) throw new Error("the run doesn't verify");
    console.log(seconds);
  } finally {
    await browser.close();
  }
}

main(process.argv.slice(2));
