/** Builds the language client for one launch. */

import * as vscode from "vscode";
import {
  LanguageClient,
  MessageType,
  RevealOutputChannelOn,
  ShowMessageNotification,
} from "vscode-languageclient/node";
import type { Launch } from "./launch";
import { log, offerLog } from "./log";
import { withoutLinks } from "./plainText";
import { NEUTRAL_FOLDER } from "./python";

export function createClient(launch: Launch): LanguageClient {
  const env = launch.apiKey === undefined ? process.env : { ...process.env, OPENAI_API_KEY: launch.apiKey };
  const args = ["-m", "kernelopt", "serve", "--python", launch.python];
  log.info(`Starting ${launch.host} ${args.join(" ")}`);
  const client = new LanguageClient(
    "kernelopt",
    "KernelOPT",
    { command: launch.host, args, options: { cwd: NEUTRAL_FOLDER, env } },
    {
      documentSelector: [{ scheme: "file", language: "python" }],
      initializationOptions: launch.options,
      outputChannel: log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      markdown: { isTrusted: false, supportHtml: false },
      middleware: { handleWorkDoneProgress: (token, progress, next) => next(token, plain(progress)) },
    },
  );
  client.onNotification(ShowMessageNotification.type, ({ type, message }) => void show(type, withoutLinks(message)));
  return client;
}

function plain<Progress extends { title?: string; message?: string }>(progress: Progress): Progress {
  const { title, message } = progress;
  return { ...progress, title: title && withoutLinks(title), message: message && withoutLinks(message) };
}

/** The server words its remedies for a shell. */
async function offerRemedies(type: MessageType, message: string): Promise<void> {
  const remedies = [
    { title: "Set API Key", command: "kernelopt.setApiKey" },
    { title: "Choose a Model", command: "kernelopt.chooseModel" },
  ];
  const choice = await (type === MessageType.Error
    ? vscode.window.showErrorMessage(message, ...remedies)
    : vscode.window.showWarningMessage(message, ...remedies));
  if (choice) {
    await vscode.commands.executeCommand(choice.command);
  }
}

function show(type: MessageType, message: string): Thenable<unknown> {
  log.info(message);
  if (type !== MessageType.Info && /\bLLM endpoint\b/.test(message)) {
    return offerRemedies(type, message);
  }
  if (type === MessageType.Error) {
    return offerLog(message); // with no button, VS Code shows only the first line
  }
  return type === MessageType.Warning
    ? vscode.window.showWarningMessage(message)
    : vscode.window.showInformationMessage(message);
}
