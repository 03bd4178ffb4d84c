"""The network inside DnCNN and FFDNet."""

import flax.linen as nn
from jaxtyping import Array, Float

from pnpjax._arrays import get_network_precision
from pnpjax.linalg.correlation import conv_general_dilated


class ConvStack(nn.Module):
    """3×3 convolutions with zero padding and a ReLU between consecutive layers."""

    features: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Float[Array, "n h w c"]) -> Float[Array, "n h w out"]:
        for index, width in enumerate(self.features):
            layer = nn.Conv(
                width,
                (3, 3),
                dtype=x.dtype,
                precision=get_network_precision(),
                conv_general_dilated=conv_general_dilated,
            )
            x = layer(nn.relu(x) if index else x)
        return x
