/** Keeps the API key in the editor's secret storage, out of any settings file. */

import * as vscode from "vscode";

export const API_KEY = "apiKey";

export async function setApiKey(secrets: vscode.SecretStorage): Promise<void> {
  const key = await vscode.window.showInputBox({
    title: "KernelOPT: API key",
    prompt: "Kept in VS Code's secret storage. Once kernelopt.llm.model is set, Optimize sends it to your endpoint.",
    password: true,
    ignoreFocusOut: true,
    validateInput: (text) => (/^[!-~]+$/.test(text.trim()) ? undefined : "A key is one word of ASCII characters."),
  });
  if (key !== undefined) {
    await secrets.store(API_KEY, key.trim());
    vscode.window.setStatusBarMessage("KernelOPT: the API key is stored", 5000);
  }
}

export async function clearApiKey(secrets: vscode.SecretStorage): Promise<void> {
  await secrets.delete(API_KEY);
  vscode.window.setStatusBarMessage("KernelOPT: the API key is cleared", 5000);
}
