const IMPORT = /^[ \t]*(?:from[ \t]+triton\b|import[ \t][^#\n]*\btriton\b|from[ \t][^#\n]*[ ,]triton\b)/m;
const HELION = /^[ \t]*(?:from[ \t]+helion\b|import[ \t][^#\n]*\bhelion\b)/m;
const DECORATOR = /^[ \t]*@[ \t]*([\w.]+)/gm;
const ALIAS = /\bjit[ \t]+as[ \t]+(\w+)/g;
const INPUTS = /^(?:def[ \t]+get_inputs\b|get_inputs[ \t]*=|from[ \t][^#\n]*[ ,]get_inputs\b)/m;
const MODEL = /\b(?:Model|get_model)\b|^class[ \t]+\w+\([^)]*\b(?:Module|Sequential)\b/m;

/** Most modules of a project have no inputs beside them, and those are left alone. */
export function definesModel(text: string): boolean {
  return INPUTS.test(text) && MODEL.test(text);
}

/** Whether the text is worth starting the server for. Finding the kernels themselves is the server's job. */
export function definesKernel(text: string): boolean {
  const decorators = Array.from(text.matchAll(DECORATOR), ([, name = ""]) => name);
  if (HELION.test(text) && decorators.some((name) => /(?:^|\.)(?:(?:aot_)?kernel|jit)$/.test(name))) {
    return true;
  }
  if (!IMPORT.test(text)) {
    return false;
  }
  const aliases = new Set(Array.from(text.matchAll(ALIAS), (match) => match[1]));
  return decorators.some(
    (name) => aliases.has(name) || (/(?:^|\.)jit$/.test(name) && !/^(?:numba|jax|cuda|torch)\./.test(name)),
  );
}
