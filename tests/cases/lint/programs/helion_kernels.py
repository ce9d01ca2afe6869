# --- helion-rank
@helion.kernel
def f(x):
    m, n = x.size()
    out = torch.empty([m, n], device=x.device)
    for tm in hl.tile(m):
        out[tm] = x[tm] * 2
        out[tm, :, :] = x[tm, :] * 2  # KO504
    return out
