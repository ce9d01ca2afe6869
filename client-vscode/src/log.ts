/** The output channel, which the server's log shares. */

import * as vscode from "vscode";
import { withoutLinks } from "./plainText";

export const log = vscode.window.createOutputChannel("KernelOPT", { log: true });

export async function offerLog(message: string): Promise<void> {
  if (await vscode.window.showErrorMessage(withoutLinks(message), "Show Log")) {
    log.show();
  }
}
