site_name: pnpjax
site_description: Plug-and-play and unrolled image restoration in JAX
exclude_docs: "*.py"
hooks: [docs/hooks.py]
watch: [pnpjax, notebooks]

theme:
  name: material
  font: false  # the site loads nothing from elsewhere
  features: [content.code.copy, navigation.sections, navigation.footer]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/reference/extension.py]
            allow_inspection: false
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            heading_level: 2
            members_order: __all__
            merge_init_into_class: true
            show_bases: false
            show_labels: false
            show_root_toc_entry: false
            show_source: false

nav:
  - Quick start: index.md
  - Choosing a method: choosing.md
  - Notebooks:
      - notebooks.md
      - notebooks/1-first-solve.md
      - notebooks/2-tuning.md
      - notebooks/3-convergence.md
      - notebooks/4-self-regularisation.md
      - notebooks/5-anomaly-detection.md
      - notebooks/6-star-net-and-unrolling.md
      - notebooks/7-your-own-operator-and-denoiser.md
  - Images:
      - denoisers.md
      - noise.md
      - deblurring.md
      - deconvolution.md
      - volumes.md
      - reconstruction.md
      - mri.md
      - tomography.md
      - snapshot.md
  - Cubes:
      - cube-denoising.md
      - star-net.md
      - cube-baselines.md
      - anomaly-detection.md
      - anomaly-baselines.md
  - Building blocks:
      - conventions.md
      - custom-denoisers.md
      - solvers.md
      - operators.md
      - objectives.md
      - tuning.md
      - convergence.md
      - default-denoiser.md
      - bm3d.md
      - unrolling.md
      - training.md
      - pipeline.md
      - extending.md
  - Running:
      - commands.md
      - files.md
      - large-scenes.md
      - devices.md
  - Results and timings:
      - results.md
      - speed.md
      - results/denoising.md
      - results/classical-denoisers.md
      - results/deblurring.md
      - results/deconvolution.md
      - results/reconstruction.md
      - results/mri.md
      - results/tomography.md
      - results/snapshot.md
      - results/cube-denoising.md
      - results/anomaly-detection.md
      - results/objectives.md
      - results/convergence.md
      - results/tuning.md
      - results/unrolling.md
      - results/large-scenes.md
      - results/methods.md
  - API reference:
      - reference/pnpjax.md
      - reference/reconstruction.md
      - reference/restoration.md
      - reference/estimation.md
      - reference/solvers.md
      - reference/fidelity.md
      - reference/operators.md
      - reference/priors.md
      - reference/prox.md
      - reference/denoisers.md
      - reference/tuning.md
      - reference/deconvolution.md
      - reference/hyperspectral.md
      - reference/unrolled.md
      - reference/training.md
      - reference/linalg.md
      - reference/metrics.md
      - reference/parallel.md
      - reference/io.md
      - reference/plot.md
