/** The HTML of the result view. It has no scripts. */

import { escapeHtml } from "./plainText";

const GATE = /^(Gate \d, \w+): (passed|failed|skipped)\. (.*)$/s;

export function resultPage(title: string, summary: readonly string[], style: string, origin: string): string {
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
  <table>${summary.map(row).join("")}</table>
</body>
</html>`;
}

function row(line: string): string {
  const [, gate, status, detail] = GATE.exec(line) ?? [];
  if (gate === undefined || status === undefined || detail === undefined) {
    return `<tr><td colspan="3">${escapeHtml(line)}</td></tr>`;
  }
  return `<tr><th scope="row">${gate}</th><td class="${status}">${status}</td><td>${escapeHtml(detail)}</td></tr>`;
}
