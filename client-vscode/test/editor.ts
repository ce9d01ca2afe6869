/** Drives a VS Code window in Chromium, by keyboard and mouse, as its user would. */

import { execFileSync } from "node:child_process";
import * as path from "node:path";
import { chromium, type Locator, type Page } from "playwright-core";
import { CodeServer, type Profile } from "./codeServer";
import type { Project } from "./project";
import { eventually, PATIENCE_MS } from "./waiting";

/** The editor draws only the lines in sight, and the tests read whole files. */
const TALL = { width: 1400, height: 1100 };
const FAILURES = "build/client-failures";

/** Opens the project, and removes it afterwards. A failure leaves a screenshot, and prints the logs. */
export async function withEditor(project: Project, profile: Profile, use: (editor: Editor) => Promise<void>) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  let server: CodeServer | undefined;
  try {
    server = new CodeServer(path.join(project.scratch, "profile"), profile);
    const page = await browser.newPage({ viewport: profile.viewport ?? TALL, locale: "en-US" });
    page.setDefaultTimeout(PATIENCE_MS);
    try {
      await page.goto(`${await server.address()}?folder=${encodeURIComponent(project.root)}`);
      await page.getByRole("treeitem", { name: "pyproject.toml" }).waitFor();
      await use(new Editor(page, server));
    } catch (error) {
      console.error(server.logs());
      await page.screenshot({ path: path.join(FAILURES, `${path.basename(project.scratch)}.png`) });
      throw error;
    }
  } finally {
    await browser.close();
    server?.stop();
    project.remove();
  }
}

export class Editor {
  readonly status: Locator;
  readonly diff: Locator;
  readonly toasts: Locator;
  /** The body of the result view. */
  readonly result: Locator;

  constructor(
    readonly page: Page,
    readonly server: CodeServer,
  ) {
    this.status = page.locator('[id="kernelopt.kernelopt.status"]');
    this.diff = page.locator(".editor-instance .monaco-diff-editor.side-by-side");
    this.toasts = page.locator(".notifications-toasts .notification-list-item");
    this.result = page.frameLocator("iframe.webview").frameLocator("#active-frame").locator("body");
  }

  async open(name: string): Promise<void> {
    await this.page.locator(".explorer-folders-view").getByRole("treeitem", { name, exact: true }).dblclick();
    await this.page.locator(`.editor-instance .monaco-editor.focused[data-uri$="/${name}"]`).waitFor();
  }

  /** Waits until the diff and its panel are gone, and the keyboard is back in the document. */
  async reviewEnds(): Promise<void> {
    await this.diff.waitFor({ state: "detached" });
    await this.page.locator(".part.panel").waitFor({ state: "hidden" });
    await this.page.locator(".editor-instance .monaco-editor.focused").waitFor();
  }

  async command(title: string): Promise<void> {
    await this.page.keyboard.press("F1");
    await this.page.locator(".quick-input-widget input:focus").fill(`>${title}`);
    await this.pick(title);
  }

  async pick(label: string): Promise<void> {
    await this.page.locator(".quick-input-list .monaco-list-row", { hasText: label }).first().click();
  }

  lens(title: string | RegExp): Locator {
    return this.page.locator(".codelens-decoration a", { hasText: title });
  }

  async statusShows(text: string | RegExp): Promise<void> {
    await this.status.filter({ hasText: text }).waitFor();
  }

  /** The lines on the screen, in the active editor or in one side of a diff. */
  async text(side?: "original" | "modified"): Promise<string> {
    const editor = side ? this.diff.locator(`.editor.${side}`) : this.page.locator(".editor-instance");
    const lines = await editor
      .locator(".lines-content > .view-lines > .view-line")
      .evaluateAll((all: { offsetTop: number; textContent: string }[]) =>
        all.map((line) => ({ top: line.offsetTop, text: line.textContent })),
      );
    const ordered = lines.sort((a, b) => a.top - b.top).map(({ text }) => text);
    return ordered.join("\n").replaceAll("\u00a0", " ");
  }

  async shows(text: string, side?: "original" | "modified"): Promise<void> {
    await eventually(`the editor shows ${text}`, async () => (await this.text(side)).includes(text));
  }

  async goTo(line: number, column: number): Promise<void> {
    await this.page.keyboard.press("Control+g");
    await this.page.locator(".quick-input-widget input:focus").fill(`:${line}:${column}`);
    await this.page.locator(".quick-input-list", { hasText: new RegExp(`line ${line}\\b`, "i") }).waitFor();
    await this.page.keyboard.press("Enter");
    await this.page.locator('[id="status.editor.selection"]', { hasText: `Ln ${line}, Col ${column}` }).waitFor();
  }

  async save(): Promise<void> {
    await this.page.keyboard.press("Control+s");
    await this.page.locator(".tab.active:not(.dirty)").waitFor();
  }

  /** The menu is driven by keyboard: it ignores a mouse that has not moved over it. */
  async quickFix(title: RegExp): Promise<void> {
    const rows = this.page.locator(".action-widget .monaco-list-row");
    await eventually(`the quick fixes have ${title.source}`, async () => {
      await this.page.keyboard.press("Escape");
      await this.page.keyboard.press("Control+.");
      return appears(rows.filter({ hasText: title }));
    });
    while (!title.test(await rows.and(this.page.locator(".focused")).innerText())) {
      await this.page.keyboard.press("ArrowDown");
    }
    await this.page.keyboard.press("Enter");
  }

  /** Shows the hover at the cursor, once it has this text. */
  async hover(text: string | RegExp): Promise<void> {
    await eventually(`the hover has ${String(text)}`, async () => {
      await this.page.keyboard.press("Escape");
      await this.page.keyboard.press("Control+k");
      await this.page.keyboard.press("Control+i");
      return appears(this.page.locator(".monaco-hover:visible", { hasText: text }));
    });
  }
}

function appears(locator: Locator): Promise<boolean> {
  return locator
    .first()
    .waitFor({ timeout: 5000 })
    .then(
      () => true,
      () => false,
    );
}
