from .noise import NoiseModel as NoiseModel
from .noise import estimate_noise as estimate_noise
from .outliers import find_outliers as find_outliers
from .psf_refinement import RefinedPSF as RefinedPSF
from .psf_refinement import refine_psf as refine_psf
from .scattered_noise import estimate_white_variance as estimate_white_variance
from .sensitivities import estimate_sensitivities as estimate_sensitivities
