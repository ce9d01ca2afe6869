/** Messages quote the user's code and its exceptions. These keep VS Code from reading such text as markup. */

/** Notifications turn `[label](command:...)` into a link that runs the command, and have no escape for it. */
export function withoutLinks(text: string): string {
  return text.replace(/\]\((?=(?:https?|command|file):)/gi, "] (");
}

/** The status bar turns `$(name)` into an icon. */
export function withoutIcons(text: string): string {
  return text.replaceAll("$(", "\\$(");
}

export function escapeHtml(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
