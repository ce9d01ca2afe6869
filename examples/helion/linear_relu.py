"""A matrix product with a bias and a ReLU."""

import helion
import helion.language as hl
import torch


@helion.kernel()
def linear_relu(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    height, depth = x.shape
    width = weight.size(1)
    out = torch.empty([height, width], dtype=x.dtype, device=x.device)
    for rows, columns in hl.tile([height, width]):
        total = hl.zeros([rows, columns], dtype=torch.float32)
        for inner in hl.tile(depth):
            total = torch.addmm(total, x[rows, inner], weight[inner, columns])
        out[rows, columns] = torch.relu(total + bias[columns]).to(out.dtype)
    return out


def get_inputs():
    return [torch.randn(shape, dtype=torch.float16) for shape in ((4096, 1024), (1024, 3072), (3072,))]
