/** Asks which command to record: one that the server suggests, or any that the user types. */

import * as vscode from "vscode";
import type { CommandQuestion } from "./protocol";

interface Choice extends vscode.QuickPickItem {
  readonly command: string;
}

export function askCommand({ name, suggestions }: CommandQuestion): Promise<string | null> {
  const picker = vscode.window.createQuickPick<Choice>();
  const offer = (typed: string) => {
    const commands = new Set([typed.trim(), ...suggestions].filter(Boolean));
    picker.items = [...commands].map((command) => ({ label: command.replaceAll("$(", "$ ("), command }));
  };
  picker.title = `Record a workload for ${name}`;
  picker.placeholder = "A command that launches the kernel, such as python -m pytest tests";
  picker.ignoreFocusOut = true;
  offer("");
  return new Promise((resolve) => {
    picker.onDidChangeValue(offer);
    picker.onDidAccept(() => {
      resolve(picker.selectedItems[0]?.command ?? (picker.value.trim() || null));
      picker.hide();
    });
    picker.onDidHide(() => {
      resolve(null);
      picker.dispose();
    });
    picker.show();
  });
}
