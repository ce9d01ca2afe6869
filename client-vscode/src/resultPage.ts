/** The HTML of the result view. It has no scripts. */

import { escapeHtml } from "./plainText";
import type { Diff, Gate } from "./protocol";

type Result = Pick<Diff, "title" | "gates" | "summary">;

export function resultPage({ title, gates, summary }: Result, style: string, origin: string): string {
  const rows = [...(gates ?? []).map(gateRow), ...(summary ?? []).map(noteRow)];
  return `<!DOCTYPE html>
<html lang="en">
<head>
  <meta charset="UTF-8">
  <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${origin};">
  <link rel="stylesheet" href="${escapeHtml(style)}">
</head>
<body>
  <header>
    <a class="button" role="button" href="command:kernelopt.applyResult">Apply</a>
    <a class="button secondary" role="button" href="command:kernelopt.discardResult">Discard</a>
    <h1>${escapeHtml(title)}</h1>
  </header>
  <table>${rows.join("")}</table>
</body>
</html>`;
}

function gateRow(gate: Gate, index: number): string {
  const [name, status, detail] = [gate.name, gate.status, gate.detail].map(escapeHtml);
  return `<tr><th scope="row">Gate ${index + 1}, ${name}</th><td class="${status}">${status}</td><td>${detail}</td></tr>`;
}

function noteRow(line: string): string {
  return `<tr><td colspan="3">${escapeHtml(line)}</td></tr>`;
}
