// Drives headless Chromium. Each line of input is the body of an async function, as a JSON string, and each line of
// output is {value} or {error}.
const { chromium } = require('playwright-core');
const readline = require('readline');

async function main() {
  const browser = await chromium.launch({ executablePath: process.argv[2], args: ['--disable-gpu'] });
  const state = { page: null, faults: [] };
  const scope = {
    async open(url, options) {
      await state.page?.context().close();
      const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, locale: 'en-GB', ...options });
      context.setDefaultTimeout(40_000);
      state.page = await context.newPage();
      state.faults = [];
      state.page.on('pageerror', (error) => state.faults.push(error.stack));
      state.page.on('dialog', (dialog) => state.faults.push(`a dialog: ${dialog.message()}`));
      state.page.on(
        'console',
        (message) => /Content Security|Trusted/.test(message.text()) && state.faults.push(message.text()),
      );
      await state.page.goto(url);
    },
    faults: () => state.faults,
    rows: () => state.page.getByRole('listbox').getByRole('option'),
    row: (text) => scope.rows().filter({ hasText: text }),
    details: () => state.page.getByRole('complementary'),
    see: (text) => state.page.getByText(text).filter({ visible: true }).first().waitFor(),
    click: (name) => state.page.getByRole('button', { name, exact: true }).first().click(),
    tab: (name) => state.page.getByRole('link', { name }).click(),
    async press(...keys) {
      for (const key of keys) await state.page.keyboard.press(key);
    },
  };
  const AsyncFunction = main.constructor;
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const run = new AsyncFunction('page', ...Object.keys(scope), JSON.parse(line));
    console.log(
      JSON.stringify(
        await run(state.page, ...Object.values(scope)).then(
          (value) => ({ value: value ?? null }),
          (error) => ({ error: error.stack }),
        ),
      ),
    );
  }
  await browser.close();
}

main();
