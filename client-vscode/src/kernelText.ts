const IMPORT = /^[ \t]*(?:from[ \t]+triton\b|import[ \t][^#\n]*\btriton\b|from[ \t][^#\n]*[ ,]triton\b)/m;
const DECORATOR = /^[ \t]*@[ \t]*([\w.]+)/gm;
const ALIAS = /\bjit[ \t]+as[ \t]+(\w+)/g;

/** Whether the text is worth starting the server for. Finding the kernels themselves is the server's job. */
export function definesKernel(text: string): boolean {
  if (!IMPORT.test(text)) {
    return false;
  }
  const aliases = new Set(Array.from(text.matchAll(ALIAS), (match) => match[1]));
  return Array.from(text.matchAll(DECORATOR)).some(
    ([, name = ""]) => aliases.has(name) || (/(?:^|\.)jit$/.test(name) && !/^(?:numba|jax|cuda|torch)\./.test(name)),
  );
}
