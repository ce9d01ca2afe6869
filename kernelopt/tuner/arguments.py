"""How a parameter gets its value, where the launch does not show it: heuristics, `*args` and `**kwargs`."""

import ast

from kernelopt.source.kernels import call_argument
from kernelopt.source.module import walk
from kernelopt.tuner.site import Site


def unpacked(site: Site) -> list[ast.keyword]:
    return [keyword for keyword in site.launch.call.keywords if keyword.arg is None]


def set_by_heuristics(site: Site, name: str) -> bool:
    """@triton.heuristics overwrites what the launch or a config passes."""
    for decorator in site.kernel.node.decorator_list:
        if isinstance(decorator, ast.Call) and site.module.origin(decorator.func) == "triton.heuristics":
            keys = _keys(call_argument(decorator, 0, "values"))
            shown = site.launch.argument(name) is not None or name in (site.seen.config or {})
            if name in keys if keys is not None else (name in site.seen.arguments and not shown):
                return True
    return False


def _keys(node: ast.expr | None) -> list[object] | None:
    match node:
        case ast.Dict(keys=keys) if all(isinstance(key, ast.Constant) for key in keys):
            return [key.value for key in keys if isinstance(key, ast.Constant)]
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(each.arg for each in keywords):
            return [each.arg for each in keywords]
    return None


def may_follow_a_star(site: Site, name: str) -> bool:
    """Whether it may be among the positional arguments whose places `*args` hides."""
    starred = any(isinstance(argument, ast.Starred) for argument in site.launch.call.args)
    named = site.launch.argument(name) is not None or name in (site.seen.config or {})
    return starred and name in site.kernel.parameters and not named


def is_settable(site: Site, name: str) -> bool:
    """Whether a new value, at the launch or in a new config, would reach the kernel."""
    in_reach = site.seen.config is None or name in site.seen.config
    return in_reach and not set_by_heuristics(site, name) and not may_follow_a_star(site, name)


def default(site: Site, name: str) -> ast.expr | None:
    defaults = site.kernel.node.args.defaults
    return dict(zip(reversed(site.kernel.parameters), reversed(defaults), strict=False)).get(name)


def binds_names(site: Site) -> bool:
    """With `:=` in the launch, its parts can be neither repeated nor read ahead of it."""
    return any(walk(site.launch.call, ast.NamedExpr))
