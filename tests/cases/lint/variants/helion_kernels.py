import helion
import helion.language as hl
import torch


@helion.kernel
def no_loop(x):  # KO501
    return x + 1


@helion.kernel()
def enumerated(x):
    out = torch.empty_like(x)
    for i, tile in enumerate(hl.tile(x.size(0))):  # KO501
        out[tile, :] = x[tile, :]
    return out


@helion.kernel
def under_an_if(x):
    out = torch.empty_like(x)
    if x.size(0) > 1:
        for tile in hl.tile(x.size(0)):  # KO501
            out[tile, :] = x[tile, :]
    return out


@helion.kernel
def between_loops(x):
    out = torch.empty_like(x)
    for tile in hl.tile(x.size(0)):
        out[tile, :] = x[tile, :]
    other = torch.empty_like(x)  # KO501
    for tile in hl.tile(x.size(0)):
        other[tile, :] = x[tile, :]
    return out, other


@helion.kernel
def one_tile_unpacked(x):
    m, n = x.shape
    out = torch.empty_like(x)
    for rows, cols in hl.tile(m, n):  # KO501
        out[rows, cols] = x[rows, cols]
    return out


@helion.kernel
def host_accumulator(x):
    total = torch.zeros([x.size(1)], device=x.device)
    for tile in hl.tile(x.size(0)):
        total += x[tile, :].sum(0)  # KO502
    return total


@helion.kernel
def whole_tensor(x: torch.Tensor):
    out = torch.empty_like(x)
    for tile in hl.tile(x.size(0)):
        out[tile, :] = x[tile, :] / x.sum()  # KO502
    return out


@helion.kernel
def returns_a_tile(x):
    out = torch.empty_like(x)
    for tile in hl.tile(x.size(0)):
        doubled = x[tile, :] * 2
        out[tile, :] = doubled
    return doubled  # KO502


@helion.kernel
def assigns_into_a_tile(x):
    out = x.new_empty([x.size(0)])
    for tile in hl.tile(x.size(0)):
        acc = hl.zeros([tile], dtype=torch.float32)
        acc[tile] = x[tile, :].sum(-1)  # KO502
        out[tile] = acc
    return out


@helion.kernel
def leaves_early(x):
    out = torch.empty_like(x)
    for tile in hl.tile(x.size(0)):
        out[tile, :] = x[tile, :]
        return out  # KO503


@helion.kernel
def specializes_late(x):
    out = torch.empty_like(x)
    for tile in hl.tile(x.size(0)):
        width = hl.specialize(x.size(1))  # KO503
        out[tile, :] = x[tile, :] / width
    return out


@helion.kernel
def compares_a_tile(x):
    out = x.new_empty([x.size(0)])
    for tile in hl.tile(x.size(0)):
        out[tile] = torch.where(tile < 3, x[tile, 0], 0.0)  # KO503
    return out


@helion.kernel(static_shapes=True)
def matmul(x: torch.Tensor):
    m, k = x.size()
    scale = 1.0 / hl.specialize(k)
    out = torch.empty([m, m], dtype=x.dtype, device=x.device)
    for rows, cols in hl.tile([m, m]):
        acc = hl.zeros([rows, cols], dtype=torch.float32)
        for inner in hl.tile(k):
            acc = torch.addmm(acc, x[rows, inner], x[cols, inner].T)
        out[rows, cols] = torch.where((rows.index < 3)[:, None], acc * scale * x.size(0), 0.0)
    return out
