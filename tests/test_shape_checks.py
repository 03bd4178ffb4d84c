import jax.numpy as jnp
import shape_checks

from pnpjax.denoisers.unet import transform_colors


def test_contradicted_annotation_is_recorded():
    transform_colors(jnp.ones((2, 3)), jnp.eye(3))
    assert not shape_checks.violations
    transform_colors(jnp.ones((2, 4)), jnp.eye(3))
    message = shape_checks.violations.pop("pnpjax.denoisers.unet.transform_colors")
    assert message == "x has shape (2, 4), annotated '*b 3'"
