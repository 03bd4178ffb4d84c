"""The names of models. Nothing here imports JAX, so the commands' help can list them."""

DENOISER_ARCHITECTURES = {
    "constrained": "pnpjax.denoisers.constrained:ConstrainedDenoiser",
    "gradient-step": "pnpjax.denoisers.gradient_step:GradientStepDenoiser",
    "ridge": "pnpjax.denoisers.ridge:RidgeRegularizer",
    "unet": "pnpjax.denoisers.unet:UNet",
}
"""The architectures whose instances are denoisers `(x, sigma) -> x`."""

ARCHITECTURES = {
    **DENOISER_ARCHITECTURES,
    "alista": "pnpjax.unrolled.lista_coupled:ALISTA",
    "ista-net": "pnpjax.unrolled.ista_net:ISTANet",
    "lista": "pnpjax.unrolled.lista:LISTA",
    "lista-cp": "pnpjax.unrolled.lista_coupled:LISTACP",
    "policy": "pnpjax.tuning.policy:Policy",
    "star-net": "pnpjax.unrolled.star_net:STARNet",
    "unrolled": "pnpjax.unrolled.learned:Unrolled",
}
"""The only classes that a weights file can name. Each is an Equinox module with a JSON-serializable
`settings` property, such that `type(model)(**model.settings)` has arrays of the same shapes."""

PACKAGED_DENOISERS = (
    "default",
    "blind",
    "restoration",
    "constrained",
    "convex-ridge",
    "weakly-convex-ridge",
    "gradient-step",
)
"""The stems of the files in `pnpjax/weights/` that hold denoisers."""

CLASSICAL_DENOISERS = {
    "bm3d": "pnpjax.denoisers.bm3d:BM3D",
    "ksvd": "pnpjax.denoisers.ksvd:KSVD",
    "nlm": "pnpjax.denoisers.nlm:NonLocalMeans",
    "plow": "pnpjax.denoisers.plow:PLOW",
    "wnnm": "pnpjax.denoisers.wnnm:WNNM",
}
"""Classes that are constructed without arguments."""

PUBLISHED_DENOISERS = {
    "ffdnet-grey": ("weights/FFDNet_gray.mat", None),
    "ffdnet-colour": ("weights/FFDNet_color.mat", None),
    "ffdnet-ipol": ("weights/net_gray.pth", None),
    "dncnn": ("weights/dncnn_25.pth", 25 / 255),
    "dncnn-blind": ("weights/GD_Gray_Blind.mat", None),
    "dncnn-15": ("weights/DnCNN_noise15.pth", 15 / 255),
    "simplecnn-15": ("weights/SimpleCNN_noise15.pth", 15 / 255),
    "realsn-15": ("weights/RealSN_SimpleCNN_noise15.pth", 15 / 255),
    "realsn-40": ("weights/RealSN_SimpleCNN_noise40.pth", 40 / 255),
}
"""Each checkpoint's name in `downloads.txt`, and its training noise level if it has only one."""

DENOISERS = (*PACKAGED_DENOISERS, *CLASSICAL_DENOISERS, "ffdnet", *PUBLISHED_DENOISERS)
"""The names that `load_denoiser` takes."""

PRIORS = tuple(name for name in DENOISERS if name != "blind")
"""The names that `load_prior` takes."""

DENOISE_METHODS = ("auto", "tv", "wavelet", *DENOISERS)
"""The names that the `method` of `denoise` takes."""

DEBLUR_METHODS = ("auto", "pnp", "convergent", "tv", "tikhonov", "self-regularized", *PRIORS)
"""The names that the `method` of `deblur` takes."""
