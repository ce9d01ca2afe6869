/** Takes the pictures in docs/images, which the manual and the walkthrough show. */

import { type Editor, withEditor } from "./editor";
import { DEV_PYTHON, Project, SCALE } from "./project";

const settings = {
  "kernelopt.python": DEV_PYTHON,
  "editor.hover.above": false,
  "editor.occurrencesHighlight": "off",
  "diffEditor.renderGutterMenu": false,
  "workbench.activityBar.location": "hidden",
};
const SMALL = { width: 960, height: 497 };
const LARGE = { width: 1240, height: 600 };
const TITLE_BAR = 35;

async function capture(editor: Editor, name: string): Promise<void> {
  const { width, height } = editor.page.viewportSize() ?? { width: 0, height: 0 };
  await editor.page.waitForTimeout(1000); // for animations to end
  const clip = { x: 0, y: TITLE_BAR, width, height: height - TITLE_BAR };
  await editor.page.screenshot({ path: `docs/images/${name}.png`, clip });
}

async function takeAll(editor: Editor): Promise<void> {
  await editor.open("scale.py");
  await editor.command("View: Toggle Primary Side Bar Visibility");
  await editor.page.setViewportSize(SMALL);
  await editor.lens("Profile").click();
  await editor.toasts.filter({ hasText: "scale_kernel" }).waitFor();
  await editor.command("Notifications: Clear All Notifications");
  await editor.goTo(7, 8);
  await editor.hover("registers");
  await capture(editor, "lens");

  await editor.page.keyboard.press("Escape");
  await editor.page.setViewportSize(LARGE);
  await editor.lens("Optimize kernel").click();
  await editor.result.locator("table").waitFor();
  await editor.page.mouse.move(0, 0);
  await capture(editor, "diff");

  await editor.result.getByRole("button", { name: "Discard" }).click();
  await editor.reviewEnds();
  await editor.page.setViewportSize(SMALL);
  await editor.page.mouse.move(0, 0);
  await editor.goTo(11, 43);
  await editor.page.keyboard.insertText(" + 1");
  await editor.save();
  await editor.page.locator(".squiggly-warning").first().waitFor({ state: "attached" });
  await editor.statusShows(/no GPU\s*$/);
  await editor.goTo(1, 1);
  await editor.goTo(7, 8);
  await editor.hover("outputs differ");
  await capture(editor, "save-hint");
}

void withEditor(new Project({ "scale.py": SCALE }), { settings, viewport: LARGE }, takeAll);
